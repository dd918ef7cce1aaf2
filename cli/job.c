#include "cli/job.h"

#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "cli/place.h"
#include "cli/tally.h"
#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/daemon/stack.h"
#include "lib/ipc/handoff.h"

#define POLL_MS 20
#define CANCEL_MS 10000 /* for a cancelled job to make what it has durable */
#define LEAVING_MS 2000 /* for a transfer that has ended its jobs to exit */

static volatile sig_atomic_t interrupted;
static volatile sig_atomic_t pipe_connection = -1;

struct run {
    struct msg_job_request *request;
    int pipe, connection;
    struct job_watcher watcher;
    struct ipc_caller caller; /* its arena is `scratch` */
    struct arena scratch;
    uint64_t transfer; /* the instance that has the job */
    bool supervised;
    struct tally tally;
};

static void on_interrupt(int number)
{
    (void)number;
    interrupted = 1;
    /* Ctrl-C also ends the program that feeds a pipe. Transfer must hear of it before it takes that
     * for the end of the data, so this cannot wait for the next call. */
    if (pipe_connection >= 0)
        shutdown(pipe_connection, SHUT_RDWR);
}

/* A second signal ends the process, which ends the job too. */
static void catch_interrupts(void)
{
    struct sigaction action = {.sa_handler = on_interrupt, .sa_flags = SA_RESETHAND | SA_RESTART};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
}

bool job_was_interrupted(void)
{
    return interrupted;
}

static void detach(struct run *run)
{
    pipe_connection = -1;
    if (run->connection >= 0)
        close(run->connection);
    run->connection = -1;
}

static bool attach(struct run *run)
{
    struct error *error = run->caller.error;
    struct msg_handoff message = {.kind = "attach", .job = run->request->id};
    detach(run);
    run->transfer = ipc_instance(run->caller.ipc, "transfer");
    if (!ipc_transfer_start(&run->caller, run->request, NULL))
        return false;
    run->connection = handoff_connect(run->caller.ipc, error);
    if (run->pipe >= 0)
        pipe_connection = run->connection;
    return run->connection >= 0 &&
           handoff_send(run->connection, schema_handoff(), &message, run->pipe, error);
}

static bool transfer_has_gone(const struct run *run)
{
    return ipc_instance(run->caller.ipc, "transfer") != run->transfer;
}

/* With no supervisor, whoever started transfer may still start it again under a job. */
static bool worth_waiting(const struct run *run)
{
    return run->supervised ? ipc_instance(run->caller.ipc, STACK_SUPERVISOR) != 0
                           : run->request->again;
}

static void show_progress(struct run *run)
{
    if (run->watcher.progress)
        run->watcher.progress(run->watcher.context, &run->tally.job);
}

static bool start(struct run *run)
{
    for (int64_t deadline = clock_ms() + JOB_COMEBACK_MS; !attach(run);) {
        bool absent = run->caller.error->fault == FAULT_DOWN || transfer_has_gone(run);
        if (!absent || interrupted || !worth_waiting(run) || clock_ms() > deadline)
            return false;
        arena_reset(&run->scratch);
        clock_sleep_ms(POLL_MS);
    }
    return true;
}

/* A job that ends because transfer is stopping has not failed: the next transfer takes it up. */
static bool ended_with_transfer(const struct run *run)
{
    if (run->tally.job.fault != FAULT_DOWN)
        return false;
    for (int64_t deadline = clock_ms() + LEAVING_MS; !interrupted && clock_ms() < deadline;) {
        if (transfer_has_gone(run))
            return true;
        clock_sleep_ms(POLL_MS);
    }
    return false;
}

static void pass_on(struct run *run, const struct msg_job_news *news)
{
    tally_update(&run->tally, &news->job);
    for (size_t i = 0; run->watcher.note && i < news->notes.count; i++)
        run->watcher.note(run->watcher.context, &news->notes.items[i]);
    if (!news->job.ended)
        show_progress(run);
}

/* True when the job has ended; false if transfer has lost it. */
static bool follow(struct run *run)
{
    struct msg_job_id id = {run->request->id};
    int64_t cancelled = 0, heard = clock_ms();
    while (!cancelled || clock_ms() - cancelled < CANCEL_MS) {
        arena_reset(&run->scratch);
        if (interrupted && !cancelled) {
            cancelled = clock_ms();
            ipc_transfer_cancel(&run->caller, &id, NULL);
        }
        struct msg_job_news news;
        if (ipc_transfer_wait(&run->caller, &id, &news)) {
            pass_on(run, &news);
            heard = clock_ms();
            if (news.job.ended)
                return !ended_with_transfer(run);
        } else if (run->caller.error->fault != FAULT_DOWN || transfer_has_gone(run) ||
                   clock_ms() - heard > JOB_COMEBACK_MS) {
            break;
        }
    }
    return false;
}

static bool give_up(struct run *run, const char *reason)
{
    tally_end(&run->tally, "failed", reason);
    return false;
}

static bool restart(struct run *run)
{
    static const char reason[] = "transfer stopped; the job goes on when it is back";
    if (interrupted)
        return give_up(run, "");
    if (run->pipe >= 0)
        return give_up(run,
                       "transfer stopped, and a pipe cannot be rewound; run the command again");
    if (tally_restart(&run->tally, reason) > JOB_RESTARTS_MAX)
        return give_up(run, "transfer keeps losing this job; see `fourwire logs transfer`");
    show_progress(run);
    run->request->again = true;
    if (!start(run))
        return give_up(run, arena_format(&run->scratch, "%s, then run the same command to resume",
                                         run->caller.error->text));
    if (run->watcher.note)
        run->watcher.note(run->watcher.context,
                          &(struct msg_job_note){
                              .kind = "restart", .path = "", .reason = "transfer was restarted"});
    return true;
}

static const char *make_id(struct arena *arena)
{
    char *id = arena_alloc(arena, JOB_ID_DIGITS + 1);
    process_random_hex(id, JOB_ID_DIGITS + 1);
    return id;
}

static bool prepare(struct invocation *self, struct run *run)
{
    if (!command_caller(self, &run->caller))
        return false;
    run->supervised = ipc_instance(self->ipc, STACK_SUPERVISOR) != 0;
    if (!run->supervised && !ipc_instance(self->ipc, "transfer"))
        return error_set(&self->error, FAULT_DOWN,
                         "this node is not running; start it with `fourwire up --detach`");
    run->request->id = make_id(&self->arena);
    run->caller.job = run->request->id;
    run->caller.arena = &run->scratch;
    return place_peer(self, run->request->peer, &run->request->peer);
}

bool job_run(struct invocation *self, struct msg_job_request *request, int pipe,
             const struct job_watcher *watcher, struct msg_job *outcome)
{
    struct run run = {.request = request, .pipe = pipe, .connection = -1};
    if (watcher)
        run.watcher = *watcher;
    if (!prepare(self, &run))
        return false;
    catch_interrupts();
    tally_open(&run.tally, request);
    bool started = start(&run);
    while (started && !follow(&run) && restart(&run))
        continue;
    if (interrupted && run.tally.job.fault)
        tally_end(&run.tally, "cancelled", "interrupted");
    detach(&run);
    tally_close(&run.tally, outcome, &self->arena);
    arena_free(&run.scratch);
    return started;
}
