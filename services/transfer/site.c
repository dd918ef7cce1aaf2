#include "services/transfer/site.h"

#include <openssl/ssl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "lib/clock.h"
#include "lib/memory.h"
#include "lib/os/process.h"
#include "lib/text.h"
#include "lib/thread.h"
#include "lib/tls.h"

#define TICKET_TIMEOUT_MS 3000
#define TICKET_KEPT_MAX_S 3600

bool site_init(struct site *site, struct daemon *daemon, struct error *error)
{
    site->home = &daemon->home;
    site->ipc = daemon->ipc;
    site->loop = daemon->loop;
    /* The umask can only be read by setting it. The owner's own rights are never masked. */
    site->umask = umask(0) & 077;
    umask(site->umask);
    process_random(&site->process, sizeof site->process);
    site->process = site->process >> 1 | 1;
    pthread_mutex_init(&site->lock, NULL);
    thread_cond_init(&site->idle);
    if (!identity_load(&site->identity, site->home, error))
        return false;
    site->tls = tls_client_context(error);
    return site->tls != NULL;
}

void site_free(struct site *site)
{
    SSL_CTX_free(site->tls);
    identity_free(&site->identity);
    OPENSSL_cleanse(site->tickets, sizeof site->tickets);
}

struct worker {
    struct site *site;
    void (*run)(void *);
    void *argument;
};

static bool count_worker(struct site *site, bool starting)
{
    pthread_mutex_lock(&site->lock);
    bool allowed = !starting || site->workers < SITE_WORKERS_MAX;
    if (allowed)
        site->workers = starting ? site->workers + 1 : site->workers - 1;
    pthread_cond_broadcast(&site->idle);
    pthread_mutex_unlock(&site->lock);
    return allowed;
}

void site_count_chore(struct site *site, bool starting)
{
    pthread_mutex_lock(&site->lock);
    site->chores = starting ? site->chores + 1 : site->chores - 1;
    pthread_cond_broadcast(&site->idle);
    pthread_mutex_unlock(&site->lock);
}

static void *run_worker(void *argument)
{
    struct worker worker = *(struct worker *)argument;
    free(argument);
    worker.run(worker.argument);
    OPENSSL_thread_stop();
    count_worker(worker.site, false);
    return NULL;
}

bool site_spawn(struct site *site, const char *name, void (*run)(void *), void *argument,
                struct error *error)
{
    if (!count_worker(site, true))
        return error_set(error, FAULT_FAILED, "%d streams and jobs are running, which is the limit",
                         SITE_WORKERS_MAX);
    struct worker *worker = memory_zeroed(sizeof *worker);
    *worker = (struct worker){site, run, argument};
    if (thread_start(NULL, name, run_worker, worker, error))
        return true;
    count_worker(site, false);
    free(worker);
    return false;
}

bool site_wait(struct site *site, int64_t ms)
{
    int64_t deadline = clock_ms() + ms;
    pthread_mutex_lock(&site->lock);
    while ((site->workers || site->chores) && clock_ms() < deadline)
        thread_cond_wait_ms(&site->idle, &site->lock, deadline - clock_ms());
    bool idle = !site->workers && !site->chores;
    pthread_mutex_unlock(&site->lock);
    return idle;
}

void site_set_view(struct site *site, const struct msg_view *view)
{
    pthread_mutex_lock(&site->lock);
    site->live_link_count = 0;
    for (size_t i = 0; i < view->links.count; i++) {
        const struct msg_link *link = &view->links.items[i];
        if (link->up && wire_is_known(wire_parse(link->kind)))
            site->live_links[site->live_link_count++] = link->index;
    }
    site->views++;
    pthread_mutex_unlock(&site->lock);
}

bool site_link_is_up(struct site *site, uint64_t index)
{
    bool up = false;
    pthread_mutex_lock(&site->lock);
    for (size_t i = 0; i < site->live_link_count; i++)
        up = up || site->live_links[i] == index;
    pthread_mutex_unlock(&site->lock);
    return up;
}

/* The peer's own place, or else the one that has been stale the longest. */
static struct site_ticket *place_of(struct site *site, const char *tls_sha256)
{
    struct site_ticket *place = site->tickets;
    for (size_t i = 0; i < COUNT_OF(site->tickets); i++) {
        if (strcmp(site->tickets[i].tls_sha256, tls_sha256) == 0)
            return &site->tickets[i];
        if (site->tickets[i].renew_at < place->renew_at)
            place = &site->tickets[i];
    }
    return place;
}

bool site_ticket(struct site *site, const struct control_target *target, const char *job,
                 bool fresh, char out[LIMIT_TICKET + 1], struct error *error)
{
    pthread_mutex_lock(&site->lock);
    struct site_ticket *kept = place_of(site, target->tls_sha256);
    bool good =
        !fresh && strcmp(kept->tls_sha256, target->tls_sha256) == 0 && clock_ms() < kept->renew_at;
    text_copy(out, LIMIT_TICKET + 1, good ? kept->text : "");
    pthread_mutex_unlock(&site->lock);
    if (good)
        return true;

    struct arena arena = {0};
    struct msg_grant grant;
    struct control_request request = {.path = "/v1/ticket",
                                      .job = job,
                                      .reply_schema = schema_grant(),
                                      .reply = &grant,
                                      .timeout_ms = TICKET_TIMEOUT_MS};
    good = control_ask(&site->identity, target, &request, &arena, error);
    if (good) {
        uint64_t seconds = grant.lifetime < TICKET_KEPT_MAX_S ? grant.lifetime : TICKET_KEPT_MAX_S;
        text_copy(out, LIMIT_TICKET + 1, grant.ticket);
        pthread_mutex_lock(&site->lock);
        kept = place_of(site, target->tls_sha256);
        text_copy(kept->tls_sha256, sizeof kept->tls_sha256, target->tls_sha256);
        text_copy(kept->text, sizeof kept->text, grant.ticket);
        kept->renew_at = clock_ms() + (int64_t)seconds * 500;
        pthread_mutex_unlock(&site->lock);
    }
    arena_free(&arena);
    return good;
}
