/* fourwire-transfer: plans jobs, runs their streams, hashes, writes and journals.
 * docs/architecture.md follows one file through it. */
#include <stdlib.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/memory.h"
#include "lib/daemon/workqueue.h"
#include "lib/os/process.h"
#include "services/transfer/client/connector.h"
#include "services/transfer/disk/journal.h"
#include "services/transfer/disk/partials.h"
#include "services/transfer/disk/trash_admin.h"
#include "services/transfer/disk/trash_store.h"
#include "services/transfer/handoff_server.h"
#include "services/transfer/server/acceptor.h"

#define SWEEP_MAX_S 3600
#define TASKS_MAX 64
#define STOP_MS 4000

struct transfer {
    struct daemon *daemon;
    struct context ctx;
    struct job_table table;
    struct handoff_server *server;
    struct workqueue *tasks;
};

/* A call that blocks, and so is answered on a thread of its own. */
struct task {
    struct context *ctx;
    struct config *config;
    struct call *call; /* NULL for housekeeping */
    int cancel;
    bool (*work)(struct task *task, struct error *error);
};

static void run_task(void *context)
{
    struct task *task = context;
    struct error error;
    if (!task->work(task, &error) && task->call)
        call_fail(task->call, &error);
    context_count_task(task->ctx, false);
}

static void free_task(void *context)
{
    struct task *task = context;
    config_release(task->config);
    free(task);
}

static void start_task(struct transfer *self, struct call *call,
                       bool (*work)(struct task *, struct error *))
{
    struct task *task = memory_zeroed(sizeof *task);
    *task = (struct task){&self->ctx, config_hold(self->daemon->config), call,
                          *workqueue_cancel_fd(self->tasks), work};
    context_count_task(&self->ctx, true);
    workqueue_run(self->tasks, run_task, free_task, task);
}

static struct share_query owner_query(const struct task *task, struct arena *arena)
{
    return (struct share_query){task->ctx->home, task->config, NULL, arena};
}

static bool keep_house(struct task *task, struct error *error)
{
    struct arena arena = {0};
    struct share_query query = owner_query(task, &arena);
    size_t count;
    const struct share_status *shares = share_survey(&query, &count);
    for (size_t i = 0; i < count; i++) {
        if (shares[i].problem)
            log_warn("%s", shares[i].problem);
    }
    partials_sweep(task->ctx, task->config, PARTIALS_EXPIRE, &(struct msg_partials){0}, NULL);
    trash_expire(&query);
    arena_free(&arena);
    (void)error;
    return true;
}

static bool check_shares(struct task *task, struct error *error)
{
    (void)error;
    struct share_query query = owner_query(task, call_arena(task->call));
    size_t count;
    const struct share_status *shares = share_survey(&query, &count);
    struct strings problems = {.items =
                                   (const char **)arena_alloc(query.arena, count * sizeof(char *))};
    for (size_t i = 0; i < count; i++) {
        if (shares[i].share && shares[i].problem)
            problems.items[problems.count++] = shares[i].problem;
    }
    call_reply(task->call, &(struct msg_share_problems){problems});
    return true;
}

static bool list_trash(struct task *task, struct error *error)
{
    struct share_query query = owner_query(task, call_arena(task->call));
    struct msg_trash_versions versions;
    if (!trash_list(&query, call_request(task->call), &versions, error))
        return false;
    call_reply(task->call, &versions);
    return true;
}

static bool restore_trash(struct task *task, struct error *error)
{
    struct share_query query = owner_query(task, call_arena(task->call));
    struct msg_trash_restored restored;
    if (!trash_restore(&query, call_request(task->call), &restored, error))
        return false;
    call_reply(task->call, &restored);
    return true;
}

static bool empty_trash(struct task *task, struct error *error)
{
    struct share_query query = owner_query(task, call_arena(task->call));
    struct msg_trash_emptied emptied;
    if (!trash_empty(&query, &emptied, error))
        return false;
    call_reply(task->call, &emptied);
    return true;
}

static bool list_partials(struct task *task, struct error *error)
{
    (void)error;
    const struct msg_partials_query *query = call_request(task->call);
    struct msg_partials partials;
    partials_sweep(task->ctx, task->config, query->clear ? PARTIALS_CLEAR : PARTIALS_LIST,
                   &partials, call_arena(task->call));
    call_reply(task->call, &partials);
    return true;
}

static bool fetch_ticket(struct task *task, struct error *error)
{
    const struct msg_peer_name *name = call_request(task->call);
    struct connector connector;
    char ticket[LIMIT_TICKET + 1];
    if (!connector_find(task->ctx, name->peer, &connector, error))
        return false;
    struct control_target target = connector_target(&connector);
    if (!context_ticket(task->ctx, &target, NULL, true, ticket, error))
        return false;
    call_reply(task->call, &(struct msg_ticket_text){ticket});
    return true;
}

static bool inspect(struct task *task, struct error *error)
{
    const struct msg_peer_name *name = call_request(task->call);
    struct msg_frame_welcome welcome;
    if (!*name->peer) {
        acceptor_inspect(task->ctx, task->config, &welcome.status, call_arena(task->call));
        call_reply(task->call, &welcome.status);
        return true;
    }
    struct connector connector;
    struct stream *stream =
        connector_find(task->ctx, name->peer, &connector, error)
            ? connector_dial(task->ctx, &connector, NULL, task->cancel, CONNECTOR_TIMEOUT_MS, error)
            : NULL;
    if (!stream)
        return false;
    struct msg_frame_job job_frame = {.version = FRAME_VERSION, .action = "inspect"};
    bool ok = connector_greet(stream, &job_frame, CONNECTOR_TIMEOUT_MS, &welcome, error);
    if (ok)
        call_reply(task->call, &welcome.status);
    stream_free(stream);
    return ok;
}

static void on_partials(void *state, struct call *call)
{
    start_task(state, call, list_partials);
}

static void on_shares(void *state, struct call *call)
{
    start_task(state, call, check_shares);
}

static void on_trash_list(void *state, struct call *call)
{
    start_task(state, call, list_trash);
}

static void on_trash_restore(void *state, struct call *call)
{
    start_task(state, call, restore_trash);
}

static void on_trash_empty(void *state, struct call *call)
{
    start_task(state, call, empty_trash);
}

static void on_ticket(void *state, struct call *call)
{
    start_task(state, call, fetch_ticket);
}

static void on_inspect(void *state, struct call *call)
{
    start_task(state, call, inspect);
}

static void on_start(void *state, struct call *call)
{
    handoff_server_start_job(((struct transfer *)state)->server, call);
}

static void on_wait(void *state, struct call *call)
{
    handoff_server_wait_job(((struct transfer *)state)->server, call);
}

static void on_cancel(void *state, struct call *call)
{
    handoff_server_cancel_job(((struct transfer *)state)->server, call);
}

static void on_state(void *state, struct call *call)
{
    struct transfer *self = state;
    struct msg_jobs jobs;
    job_table_describe(&self->table, &jobs, call_arena(call));
    call_reply(call, &jobs);
}

static void on_view(void *state, const void *view)
{
    struct transfer *self = state;
    context_set_view(&self->ctx, view);
    job_table_ring_all(&self->table);
}

static void on_housekeeping(void *state)
{
    struct transfer *self = state;
    const struct config *config = self->daemon->config;
    bool trash_is_first = config->keep_trash && config->keep_trash < config->keep_partials;
    uint64_t seconds = (trash_is_first ? config->keep_trash : config->keep_partials) / 2 + 1;
    start_task(self, NULL, keep_house);
    loop_after(self->ctx.loop, (int64_t)(seconds < SWEEP_MAX_S ? seconds : SWEEP_MAX_S) * 1000,
               on_housekeeping, self);
}

static bool reload(void *state, struct error *error)
{
    struct transfer *self = state;
    struct arena arena = {0};
    struct peers peers;
    job_table_set_config(&self->table, self->daemon->config);
    self->ctx.views++;
    job_table_ring_all(&self->table);
    on_housekeeping(self);
    bool ok = peers_load(self->ctx.home, &peers, &arena, error);
    if (ok)
        job_table_stop_strangers(&self->table, &peers);
    arena_free(&arena);
    return ok;
}

static void stop(void *state)
{
    struct transfer *self = state;
    self->ctx.stopping = true;
    job_table_stop_all(&self->table, FAULT_DOWN, "transfer is stopping");
    if (self->server)
        handoff_server_close(self->server);
    if (self->tasks)
        wakeup_signal(*workqueue_cancel_fd(self->tasks));
    /* The journals make leaving now as safe as any crash. */
    if (!context_wait(&self->ctx, STOP_MS)) {
        log_warn("a disk or a peer is slow to answer; stopping without it");
        _exit(0);
    }
    if (self->tasks)
        workqueue_close(self->tasks);
    job_table_free(&self->table);
    context_free(&self->ctx);
    free(self);
}

static void *start(struct daemon *daemon, struct error *error)
{
    struct transfer *self = memory_zeroed(sizeof *self);
    self->daemon = daemon;
    trash_store_init(&daemon->home);
    job_table_init(&self->table, daemon->config);
    self->tasks = workqueue_open(daemon->loop, "task", TASKS_MAX, error);
    if (self->tasks && context_init(&self->ctx, daemon, error) &&
        file_make_folders(journal_folder(&daemon->home).path, 0700, error) &&
        events_subscribe(daemon->events, &event_discovery_view, on_view, self, error))
        self->server = handoff_server_open(&self->ctx, &self->table, error);
    if (!self->server) {
        stop(self);
        return NULL;
    }
    on_housekeeping(self);
    return self;
}

int main(int argc, char **argv)
{
    static const struct handler handlers[] = {{&method_transfer_start, on_start},
                                              {&method_transfer_wait, on_wait},
                                              {&method_transfer_cancel, on_cancel},
                                              {&method_transfer_state, on_state},
                                              {&method_transfer_partials, on_partials},
                                              {&method_transfer_inspect, on_inspect},
                                              {&method_transfer_ticket, on_ticket},
                                              {&method_transfer_shares, on_shares},
                                              {&method_transfer_trash_list, on_trash_list},
                                              {&method_transfer_trash_restore, on_trash_restore},
                                              {&method_transfer_trash_empty, on_trash_empty},
                                              {0}};
    static const struct needs needs = {.rights = SANDBOX_FILES};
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
