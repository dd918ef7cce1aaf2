#include "services/transfer/common/context.h"

#include <openssl/ssl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "lib/base/clock.h"
#include "lib/base/memory.h"
#include "lib/base/text.h"
#include "lib/net/tls.h"
#include "lib/os/random.h"
#include "lib/os/thread.h"

#define TICKET_TIMEOUT_MS 3000
#define TICKET_KEPT_MAX_S 3600

bool context_init(struct context *ctx, struct daemon *daemon, struct error *error)
{
    ctx->home = &daemon->home;
    ctx->ipc = daemon->ipc;
    ctx->loop = daemon->loop;
    /* The umask can only be read by setting it. The owner's own rights are never masked. */
    ctx->umask = umask(0) & 077;
    umask(ctx->umask);
    random_bytes(&ctx->process, sizeof ctx->process);
    ctx->process = ctx->process >> 1 | 1;
    pthread_mutex_init(&ctx->lock, NULL);
    thread_cond_init(&ctx->idle);
    if (!identity_load(&ctx->identity, ctx->home, error))
        return false;
    ctx->tls = tls_client_context(&ctx->identity, error);
    return ctx->tls != NULL;
}

void context_free(struct context *ctx)
{
    SSL_CTX_free(ctx->tls);
    identity_free(&ctx->identity);
    OPENSSL_cleanse(ctx->tickets, sizeof ctx->tickets);
}

struct worker {
    LIST_ENTRY(worker) link;
    struct context *ctx;
    char tls_sha256[LIMIT_FINGERPRINT + 1]; /* of the peer that it serves, or "" */
    void (*run)(void *);
    void *argument;
};

static bool add_worker(struct context *ctx, struct worker *worker, struct error *error)
{
    size_t peers_own = 0;
    const struct worker *other;
    pthread_mutex_lock(&ctx->lock);
    LIST_FOREACH (other, &ctx->running, link)
        peers_own += *worker->tls_sha256 && strcmp(other->tls_sha256, worker->tls_sha256) == 0;
    bool allowed = ctx->workers < CONTEXT_WORKERS_MAX && peers_own < CONTEXT_PEER_WORKERS_MAX;
    if (allowed) {
        LIST_INSERT_HEAD(&ctx->running, worker, link);
        ctx->workers++;
    }
    pthread_mutex_unlock(&ctx->lock);
    if (peers_own >= CONTEXT_PEER_WORKERS_MAX)
        return error_fail(error, CAUSE_LIMIT,
                          "%d streams from one peer are open, which is the limit",
                          CONTEXT_PEER_WORKERS_MAX);
    return allowed ||
           error_fail(error, CAUSE_LIMIT, "%d streams and jobs are running, which is the limit",
                      CONTEXT_WORKERS_MAX);
}

static void remove_worker(struct worker *worker)
{
    struct context *ctx = worker->ctx;
    pthread_mutex_lock(&ctx->lock);
    LIST_REMOVE(worker, link);
    free(worker);
    ctx->workers--;
    pthread_cond_broadcast(&ctx->idle);
    pthread_mutex_unlock(&ctx->lock);
}

void context_count_task(struct context *ctx, bool starting)
{
    pthread_mutex_lock(&ctx->lock);
    ctx->tasks = starting ? ctx->tasks + 1 : ctx->tasks - 1;
    pthread_cond_broadcast(&ctx->idle);
    pthread_mutex_unlock(&ctx->lock);
}

static void *run_worker(void *argument)
{
    struct worker *worker = argument;
    worker->run(worker->argument);
    OPENSSL_thread_stop();
    remove_worker(worker);
    return NULL;
}

static bool spawn(struct context *ctx, const char *name, const char *tls_sha256,
                  void (*run)(void *), void *argument, struct error *error)
{
    struct worker *worker = memory_zeroed(sizeof *worker);
    *worker = (struct worker){.ctx = ctx, .run = run, .argument = argument};
    text_copy(worker->tls_sha256, sizeof worker->tls_sha256, tls_sha256);
    if (!add_worker(ctx, worker, error)) {
        free(worker);
        return false;
    }
    if (thread_start(NULL, name, run_worker, worker, error))
        return true;
    remove_worker(worker);
    return false;
}

bool context_spawn(struct context *ctx, const char *name, void (*run)(void *), void *argument,
                   struct error *error)
{
    return spawn(ctx, name, "", run, argument, error);
}

bool context_spawn_for_peer(struct context *ctx, const char *tls_sha256, void (*run)(void *),
                            void *argument, struct error *error)
{
    return spawn(ctx, "stream", tls_sha256, run, argument, error);
}

bool context_wait(struct context *ctx, int64_t ms)
{
    int64_t deadline = clock_ms() + ms;
    pthread_mutex_lock(&ctx->lock);
    while ((ctx->workers || ctx->tasks) && clock_ms() < deadline)
        thread_cond_wait_ms(&ctx->idle, &ctx->lock, deadline - clock_ms());
    bool idle = !ctx->workers && !ctx->tasks;
    pthread_mutex_unlock(&ctx->lock);
    return idle;
}

void context_set_view(struct context *ctx, const struct msg_view *view)
{
    pthread_mutex_lock(&ctx->lock);
    ctx->live_link_count = 0;
    for (size_t i = 0; i < view->links.count; i++) {
        const struct msg_link *link = &view->links.items[i];
        if (link->up && wire_is_known(wire_parse(link->kind)))
            ctx->live_links[ctx->live_link_count++] = link->index;
    }
    ctx->views++;
    pthread_mutex_unlock(&ctx->lock);
}

bool context_link_is_up(struct context *ctx, uint64_t index)
{
    bool up = false;
    pthread_mutex_lock(&ctx->lock);
    for (size_t i = 0; i < ctx->live_link_count; i++)
        up = up || ctx->live_links[i] == index;
    pthread_mutex_unlock(&ctx->lock);
    return up;
}

/* The peer's own place, or else the one that has been stale the longest. */
static struct context_ticket *place_of(struct context *ctx, const char *tls_sha256)
{
    struct context_ticket *place = ctx->tickets;
    for (size_t i = 0; i < COUNT_OF(ctx->tickets); i++) {
        if (strcmp(ctx->tickets[i].tls_sha256, tls_sha256) == 0)
            return &ctx->tickets[i];
        if (ctx->tickets[i].renew_at < place->renew_at)
            place = &ctx->tickets[i];
    }
    return place;
}

bool context_ticket(struct context *ctx, const struct control_target *target, const char *job,
                    bool fresh, char out[LIMIT_TICKET + 1], struct error *error)
{
    pthread_mutex_lock(&ctx->lock);
    struct context_ticket *kept = place_of(ctx, target->tls_sha256);
    bool good =
        !fresh && strcmp(kept->tls_sha256, target->tls_sha256) == 0 && clock_ms() < kept->renew_at;
    text_copy(out, LIMIT_TICKET + 1, good ? kept->text : "");
    pthread_mutex_unlock(&ctx->lock);
    if (good)
        return true;

    struct arena arena = {0};
    struct msg_grant grant;
    struct control_request request = {.path = "/v1/ticket",
                                      .job = job,
                                      .reply_schema = schema_grant(),
                                      .reply = &grant,
                                      .timeout_ms = TICKET_TIMEOUT_MS};
    good = control_ask(&ctx->identity, target, &request, &arena, error);
    if (good) {
        uint64_t seconds = grant.lifetime < TICKET_KEPT_MAX_S ? grant.lifetime : TICKET_KEPT_MAX_S;
        text_copy(out, LIMIT_TICKET + 1, grant.ticket);
        pthread_mutex_lock(&ctx->lock);
        kept = place_of(ctx, target->tls_sha256);
        text_copy(kept->tls_sha256, sizeof kept->tls_sha256, target->tls_sha256);
        text_copy(kept->text, sizeof kept->text, grant.ticket);
        kept->renew_at = clock_ms() + (int64_t)seconds * 500;
        pthread_mutex_unlock(&ctx->lock);
    }
    arena_free(&arena);
    return good;
}

size_t context_open_files_max(void)
{
    struct rlimit limit;
    rlim_t share = getrlimit(RLIMIT_NOFILE, &limit) == 0 ? limit.rlim_cur / 16 + 1 : 1;
    return share < LIMIT_SLOTS ? share : LIMIT_SLOTS;
}
