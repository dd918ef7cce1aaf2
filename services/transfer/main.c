/* fourwire-transfer: plans jobs, runs their streams, hashes, writes and journals.
 * docs/architecture.md follows one file through it. */
#include <stdlib.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/memory.h"
#include "lib/os/disk.h"
#include "lib/os/pages.h"
#include "lib/os/wakeup.h"
#include "services/transfer/disk/journal.h"
#include "services/transfer/disk/trash_store.h"
#include "services/transfer/job_calls.h"
#include "services/transfer/maintenance.h"
#include "services/transfer/offload/offload.h"
#include "services/transfer/queue/schedule_edit.h"

#define SWEEP_MAX_S 3600
#define TASKS_MAX 64
#define STOP_MS 4000
#define RELEASE_MS 1000

struct transfer {
    struct daemon *daemon;
    struct context ctx;
    struct job_table table;
    struct handoff_server *server;
    struct workqueue *tasks;
    struct queue queue;
    bool has_queue;
    int64_t started; /* clock_ms */
};

static void on_maintenance(void *state, struct call *call)
{
    struct transfer *self = state;
    maintenance_start(self->tasks, &self->ctx, self->daemon->config, call);
}

static void on_start(void *state, struct call *call)
{
    handoff_server_start_job(((struct transfer *)state)->server, call);
}

static void on_wait(void *state, struct call *call)
{
    handoff_server_wait_job(((struct transfer *)state)->server, call);
}

static void on_job_call(void *state, struct call *call)
{
    struct transfer *self = state;
    job_calls_handle(&(struct job_calls){&self->table, self->server, &self->queue, self->ctx.home,
                                         self->started},
                     call);
}

static void on_submit(void *state, struct call *call)
{
    queue_submit(&((struct transfer *)state)->queue, call_request(call), call);
}

static void on_history(void *state, struct call *call)
{
    recorder_history(&((struct transfer *)state)->queue.recorder, call);
}

static void on_schedules(void *state, struct call *call)
{
    queue_list_schedules(&((struct transfer *)state)->queue, call);
}

static void on_edit_schedule(void *state, struct call *call)
{
    schedule_edit_start(&((struct transfer *)state)->ctx, call);
}

/* A job of many files leaves tens of megabytes of freed memory behind. */
static void release_memory(void *state)
{
    (void)state;
    pages_release_heap();
}

static void on_job_ended(void *state, struct job *job)
{
    struct transfer *self = state;
    loop_after(self->ctx.loop, RELEASE_MS, release_memory, self);
    if (!self->server || !handoff_server_job_ended(self->server, job))
        queue_job_ended(&self->queue, job);
}

static void on_state(void *state, struct call *call)
{
    struct transfer *self = state;
    struct msg_jobs jobs;
    job_table_describe(&self->table, &jobs, call_arena(call));
    queue_add_waiting(&self->queue, &jobs, call_arena(call));
    call_reply(call, &jobs);
}

static void on_view(void *state, const void *view)
{
    struct transfer *self = state;
    context_set_view(&self->ctx, view);
    runs_advance(&self->queue.runs, true);
    job_table_wake_all(&self->table);
}

static void on_housekeeping(void *state)
{
    struct transfer *self = state;
    const struct config *config = self->daemon->config;
    bool trash_is_first = config->keep_trash && config->keep_trash < config->keep_partials;
    uint64_t seconds = (trash_is_first ? config->keep_trash : config->keep_partials) / 2 + 1;
    on_maintenance(self, NULL);
    loop_after(self->ctx.loop, (int64_t)(seconds < SWEEP_MAX_S ? seconds : SWEEP_MAX_S) * 1000,
               on_housekeeping, self);
}

static bool reload(void *state, struct error *error)
{
    struct transfer *self = state;
    struct arena arena = {0};
    struct peers peers;
    job_table_set_config(&self->table, self->daemon->config);
    schedules_set_config(&self->queue.schedules, self->daemon->config);
    self->ctx.views++;
    job_table_wake_all(&self->table);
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
    self->server = NULL;
    if (self->has_queue)
        schedules_stop(&self->queue.schedules);
    if (self->tasks)
        wakeup_signal(*workqueue_cancel_fd(self->tasks));
    /* The journals make leaving now as safe as any crash. */
    bool idle = context_wait(&self->ctx, STOP_MS);
    loop_drain(self->daemon->loop); /* the ends of jobs, which may start a task */
    if (!idle || !context_wait(&self->ctx, STOP_MS)) {
        log_warn("a disk or a peer is slow to answer; stopping without it");
        _exit(0);
    }
    if (self->tasks)
        workqueue_close(self->tasks);
    if (self->has_queue)
        queue_close(&self->queue);
    job_table_free(&self->table);
    context_free(&self->ctx);
    free(self);
}

static void *start(struct daemon *daemon, struct error *error)
{
    struct transfer *self = memory_zeroed(sizeof *self);
    self->daemon = daemon;
    disk_forbid_downloads();
    trash_store_init(&daemon->home);
    job_table_init(&self->table, daemon->config);
    self->table.ended = on_job_ended;
    self->table.context = self;
    self->tasks = workqueue_open(daemon->loop, "task", TASKS_MAX, error);
    if (self->tasks && context_init(&self->ctx, daemon, error) &&
        file_make_folders(journal_folder(&daemon->home).path, 0700, error) &&
        events_subscribe(daemon->events, &event_discovery_view, on_view, self, error))
        self->server = handoff_server_open(&self->ctx, &self->table, error);
    self->has_queue =
        self->server && queue_open(&self->queue, &self->ctx, &self->table, daemon->config, error);
    if (!self->has_queue) {
        stop(self);
        return NULL;
    }
    self->ctx.run_offload = offload_run;
    self->started = clock_ms();
    on_housekeeping(self);
    return self;
}

int main(int argc, char **argv)
{
    static const struct handler handlers[] = {{&method_transfer_start, on_start},
                                              {&method_transfer_wait, on_wait},
                                              {&method_transfer_cancel, on_job_call},
                                              {&method_transfer_report, on_job_call},
                                              {&method_transfer_pause, on_job_call},
                                              {&method_transfer_resume, on_job_call},
                                              {&method_transfer_run, on_job_call},
                                              {&method_transfer_submit, on_submit},
                                              {&method_transfer_history, on_history},
                                              {&method_transfer_schedules, on_schedules},
                                              {&method_transfer_edit_schedule, on_edit_schedule},
                                              {&method_transfer_state, on_state},
                                              {&method_transfer_partials, on_maintenance},
                                              {&method_transfer_inspect, on_maintenance},
                                              {&method_transfer_manage, on_maintenance},
                                              {&method_transfer_ticket, on_maintenance},
                                              {&method_transfer_shares, on_maintenance},
                                              {&method_transfer_trash_list, on_maintenance},
                                              {&method_transfer_trash_restore, on_maintenance},
                                              {&method_transfer_trash_empty, on_maintenance},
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
    pages_prepare_heap();
    return daemon_main(argc, argv, &service);
}
