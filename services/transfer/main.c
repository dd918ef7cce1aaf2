/* fourwire-transfer: plans jobs, runs their streams, hashes, writes and journals.
 * docs/architecture.md follows one file through it. */
#include <stdlib.h>
#include <unistd.h>

#include "lib/errands.h"
#include "lib/file.h"
#include "lib/memory.h"
#include "lib/os/process.h"
#include "services/transfer/acceptor.h"
#include "services/transfer/dialler/approach.h"
#include "services/transfer/disk/area.h"
#include "services/transfer/disk/journal.h"
#include "services/transfer/disk/partials.h"
#include "services/transfer/door.h"

#define SWEEP_MAX_S 3600
#define CHORES_MAX 64
#define STOP_MS 4000

struct transfer {
    struct daemon *daemon;
    struct site site;
    struct registry registry;
    struct door *door;
    struct errands *chores;
};

/* A call that blocks, and so is answered on a thread of its own. */
struct chore {
    struct site *site;
    struct config *config;
    struct call *call; /* NULL for housekeeping */
    int cancel;
    bool (*work)(struct chore *chore, struct error *error);
};

static void run_chore(void *context)
{
    struct chore *chore = context;
    struct error error;
    if (!chore->work(chore, &error) && chore->call)
        call_fail(chore->call, &error);
    site_count_chore(chore->site, false);
}

static void free_chore(void *context)
{
    struct chore *chore = context;
    config_release(chore->config);
    free(chore);
}

static void start_chore(struct transfer *self, struct call *call,
                        bool (*work)(struct chore *, struct error *))
{
    struct chore *chore = memory_zeroed(sizeof *chore);
    *chore = (struct chore){&self->site, config_hold(self->daemon->config), call,
                            *errands_cancel(self->chores), work};
    site_count_chore(&self->site, true);
    errands_run(self->chores, run_chore, free_chore, chore);
}

static bool keep_house(struct chore *chore, struct error *error)
{
    (void)error;
    area_survey(chore->site->home, chore->config);
    partials_sweep(chore->site, chore->config, PARTIALS_EXPIRE, &(struct msg_partials){0}, NULL);
    return true;
}

static bool list_partials(struct chore *chore, struct error *error)
{
    (void)error;
    const struct msg_partials_query *query = call_request(chore->call);
    struct msg_partials partials;
    partials_sweep(chore->site, chore->config, query->clear ? PARTIALS_CLEAR : PARTIALS_LIST,
                   &partials, call_arena(chore->call));
    call_reply(chore->call, &partials);
    return true;
}

static bool fetch_ticket(struct chore *chore, struct error *error)
{
    const struct msg_peer_name *name = call_request(chore->call);
    struct approach approach;
    char ticket[LIMIT_TICKET + 1];
    if (!approach_find(chore->site, name->peer, &approach, error))
        return false;
    struct control_target target = approach_target(&approach);
    if (!site_ticket(chore->site, &target, NULL, true, ticket, error))
        return false;
    call_reply(chore->call, &(struct msg_ticket_text){ticket});
    return true;
}

static bool inspect(struct chore *chore, struct error *error)
{
    const struct msg_peer_name *name = call_request(chore->call);
    struct msg_frame_welcome welcome;
    if (!*name->peer) {
        acceptor_inspect(chore->site, chore->config, &welcome.status, call_arena(chore->call));
        call_reply(chore->call, &welcome.status);
        return true;
    }
    struct approach approach;
    struct stream *stream =
        approach_find(chore->site, name->peer, &approach, error)
            ? approach_dial(chore->site, &approach, NULL, chore->cancel, APPROACH_TIMEOUT_MS, error)
            : NULL;
    if (!stream)
        return false;
    struct msg_frame_job greeting = {.version = FRAME_VERSION, .action = "inspect"};
    bool ok = approach_greet(stream, &greeting, APPROACH_TIMEOUT_MS, &welcome, error);
    if (ok)
        call_reply(chore->call, &welcome.status);
    stream_free(stream);
    return ok;
}

static void on_partials(void *state, struct call *call)
{
    start_chore(state, call, list_partials);
}

static void on_ticket(void *state, struct call *call)
{
    start_chore(state, call, fetch_ticket);
}

static void on_inspect(void *state, struct call *call)
{
    start_chore(state, call, inspect);
}

static void on_start(void *state, struct call *call)
{
    struct transfer *self = state;
    struct error error;
    struct job *job = job_new(&self->site, self->daemon->config, call_request(call), &error);
    if (job && registry_add(&self->registry, job, &error)) {
        door_expect(self->door, job);
        call_reply(call, NULL);
    } else {
        call_fail(call, &error);
    }
    if (job)
        job_release(job);
}

static void on_wait(void *state, struct call *call)
{
    struct transfer *self = state;
    const struct msg_job_id *request = call_request(call);
    struct job *job = registry_find_command(&self->registry, request->id);
    if (job) {
        news_wait(job, call);
        job_release(job);
    } else {
        struct error error;
        error_set(&error, FAULT_DOWN, "transfer has no job %s; it may have restarted", request->id);
        call_fail(call, &error);
    }
}

static void on_cancel(void *state, struct call *call)
{
    struct transfer *self = state;
    const struct msg_job_id *request = call_request(call);
    struct error error;
    struct job *job = registry_find_running(&self->registry, request->id, &error);
    if (job) {
        job_cancel(job, "the job was cancelled");
        call_reply(call, &(struct msg_job_id){job->request.id});
        job_release(job);
    } else {
        call_fail(call, &error);
    }
}

static void on_state(void *state, struct call *call)
{
    struct transfer *self = state;
    struct msg_jobs jobs;
    registry_describe(&self->registry, &jobs, call_arena(call));
    call_reply(call, &jobs);
}

static void on_view(void *state, const void *view)
{
    struct transfer *self = state;
    site_set_view(&self->site, view);
    registry_ring_all(&self->registry);
}

static void on_housekeeping(void *state)
{
    struct transfer *self = state;
    uint64_t seconds = self->daemon->config->keep_partials / 2 + 1;
    start_chore(self, NULL, keep_house);
    loop_after(self->site.loop, (int64_t)(seconds < SWEEP_MAX_S ? seconds : SWEEP_MAX_S) * 1000,
               on_housekeeping, self);
}

static bool reload(void *state, struct error *error)
{
    struct transfer *self = state;
    struct arena arena = {0};
    struct peers peers;
    registry_set_config(&self->registry, self->daemon->config);
    self->site.views++;
    registry_ring_all(&self->registry);
    on_housekeeping(self);
    bool ok = peers_load(self->site.home, &peers, &arena, error);
    if (ok)
        registry_stop_strangers(&self->registry, &peers);
    arena_free(&arena);
    return ok;
}

static void stop(void *state)
{
    struct transfer *self = state;
    self->site.stopping = true;
    registry_stop_all(&self->registry, FAULT_DOWN, "transfer is stopping");
    if (self->door)
        door_close(self->door);
    if (self->chores)
        process_bell_ring(*errands_cancel(self->chores));
    /* The journals make leaving now as safe as any crash. */
    if (!site_wait(&self->site, STOP_MS)) {
        log_warn("a disk or a peer is slow to answer; stopping without it");
        _exit(0);
    }
    if (self->chores)
        errands_close(self->chores);
    registry_free(&self->registry);
    site_free(&self->site);
    free(self);
}

static void *start(struct daemon *daemon, struct error *error)
{
    struct transfer *self = memory_zeroed(sizeof *self);
    self->daemon = daemon;
    registry_init(&self->registry, daemon->config);
    self->chores = errands_open(daemon->loop, "chore", CHORES_MAX, error);
    if (self->chores && site_init(&self->site, daemon, error) &&
        file_make_folders(journal_folder(&daemon->home).path, 0700, error) &&
        events_subscribe(daemon->events, &event_discovery_view, on_view, self, error))
        self->door = door_open(&self->site, &self->registry, error);
    if (!self->door) {
        stop(self);
        return NULL;
    }
    on_housekeeping(self);
    return self;
}

int main(int argc, char **argv)
{
    static const struct handler handlers[] = {
        {&method_transfer_start, on_start},       {&method_transfer_wait, on_wait},
        {&method_transfer_cancel, on_cancel},     {&method_transfer_state, on_state},
        {&method_transfer_partials, on_partials}, {&method_transfer_inspect, on_inspect},
        {&method_transfer_ticket, on_ticket},     {0}};
    static const struct needs needs = {.rights = CONFINE_FILES};
    static const struct service service = {
        .name = "transfer",
        .summary = "Plans jobs, runs their streams, and verifies, writes and journals files.",
        .start = start,
        .reload = reload,
        .stop = stop,
        .handlers = handlers,
        .needs = &needs};
    return daemon_main(argc, argv, &service);
}
