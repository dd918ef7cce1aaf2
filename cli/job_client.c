#include "cli/job_client.h"

#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "cli/location.h"
#include "cli/offload_summary.h"
#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/daemon/stack.h"
#include "lib/ipc/handoff.h"
#include "lib/os/random.h"
#include "proto/job.h"

#define POLL_MS 20
#define OBSERVE_MS 100
#define STORE_MS 45000
#define CANCEL_MS 10000 /* for a cancelled job to make what it has durable */
#define QUIET_MS 5000   /* a restart or a `down` that takes less is not shown as a wait */
#define FULL_MS 500     /* between tries while transfer is at its limit of jobs */

static volatile sig_atomic_t interrupted;
static volatile sig_atomic_t connection = -1; /* the job runs for as long as this is open */

struct run {
    struct msg_job_request *request;
    int pipe;
    struct job_watcher watcher;
    struct ipc_caller caller; /* its arena is `scratch` */
    struct arena scratch;
    bool supervised;
    struct error abort; /* why the watcher has stopped the job, if it has */
    struct msg_job job; /* as last heard of */
    struct arena arena; /* its strings */
    int64_t silent_ms;  /* since transfer last answered, without any time that we were stopped */
};

/* Transfer cancels the job when it sees this. */
static void hang_up(void)
{
    if (connection >= 0)
        shutdown(connection, SHUT_RDWR);
}

static void on_interrupt(int number)
{
    (void)number;
    interrupted = 1;
    /* Ctrl-C also ends the program that feeds a pipe. Transfer must hear of it before it takes that
     * for the end of the data, so this cannot wait for the next call. */
    hang_up();
}

/* A second signal ends the process, which ends the job too. */
static void catch_interrupts(void)
{
    struct sigaction action = {.sa_handler = on_interrupt, .sa_flags = SA_RESETHAND | SA_RESTART};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
}

bool job_client_was_interrupted(void)
{
    return interrupted;
}

static void detach(void)
{
    int old = connection;
    connection = -1;
    if (old >= 0)
        close(old);
}

/* A service ignores the fields that it does not know, so one that was running before an upgrade
 * would copy without the job's filters or safeguards. */
static bool check_release(struct ipc_caller caller)
{
    struct msg_pong pong;
    caller.service = "transfer";
    return ipc_any_ping(&caller, NULL, &pong) &&
           (strcmp(pong.version, FOURWIRE_VERSION) == 0 ||
            error_fail(caller.error, CAUSE_OTHER,
                       "this command is of release %s, but the node still runs %s; restart it, as "
                       "with `fourwire down` and then `fourwire up --detach`",
                       FOURWIRE_VERSION, pong.version));
}

/* Safe to repeat, whichever step failed. */
static bool start(struct run *run)
{
    struct error *error = run->caller.error;
    struct msg_handoff message = {.kind = "attach", .job = run->request->id};
    detach();
    if ((!run->request->again && !check_release(run->caller)) ||
        !ipc_transfer_start(&run->caller, run->request, NULL))
        return false;
    connection = handoff_connect(run->caller.ipc, error);
    if (connection >= 0 && handoff_send(connection, schema_handoff(), &message, run->pipe, error)) {
        run->request->again = true;
        return true;
    }
    error->fault = FAULT_DOWN;
    return false;
}

static void show_progress(struct run *run)
{
    if (run->watcher.progress)
        run->watcher.progress(run->watcher.context, &run->job);
}

static bool is_stopped(const struct run *run)
{
    return interrupted || run->abort.fault;
}

/* After a call has failed: waits a little if it is worth repeating. */
static bool wait_for_transfer(struct run *run)
{
    struct error *error = run->caller.error;
    bool full = error->cause == CAUSE_LIMIT, slow = error->cause == CAUSE_TIMED_OUT;
    if (is_stopped(run) || (error->fault != FAULT_DOWN && !full))
        return false;
    /* With no supervisor, whoever started transfer may still start it again under a job. */
    if (run->supervised ? !ipc_instance(run->caller.ipc, STACK_SUPERVISOR)
                        : !run->request->again && !slow && !full)
        return error_set(error, FAULT_DOWN,
                         "this node was stopped; start it with `fourwire up --detach`");
    run->silent_ms = full ? 0 : run->silent_ms + (slow ? IPC_TIMEOUT_MS : POLL_MS);
    if (run->silent_ms > (slow ? JOB_CLIENT_SILENCE_MS : JOB_CLIENT_COMEBACK_MS))
        return false;
    if (full || run->silent_ms >= QUIET_MS) {
        run->job.state = job_state_name(JOB_WAITING);
        run->job.reason = full   ? error->text
                          : slow ? "transfer on this machine does not answer"
                                 : "transfer stopped; the job goes on when it is back";
        show_progress(run);
    }
    clock_sleep_ms(full ? FULL_MS : POLL_MS);
    return true;
}

static void take_news(struct run *run, const struct msg_job_news *news)
{
    arena_reset(&run->arena);
    schema_copy(schema_job(), &run->job, &news->job, &run->arena);
    run->silent_ms = 0;
    for (size_t i = 0; run->watcher.note && i < news->notes.count; i++)
        run->watcher.note(run->watcher.context, &news->notes.items[i]);
    if (run->job.ended || is_stopped(run))
        return;
    show_progress(run);
    if (run->watcher.check && !run->watcher.check(run->watcher.context, &run->job, &run->abort))
        hang_up();
}

/* True once the job has ended. If transfer no longer has it, asks for it again under the same id.
 */
static bool follow(struct run *run)
{
    struct msg_job_wait wait = {.id = run->request->id};
    int64_t deadline = INT64_MAX;
    for (bool attached = false; !run->job.ended; arena_reset(&run->scratch)) {
        struct msg_job_news news;
        if (is_stopped(run) && deadline == INT64_MAX) {
            hang_up();
            deadline = clock_ms() + CANCEL_MS;
        }
        if (clock_ms() > deadline)
            return false;
        if (!attached) {
            attached = start(run);
            if (!attached && !wait_for_transfer(run))
                return false;
        } else if (ipc_transfer_wait(&run->caller, &wait, &news)) {
            wait.seen = news.serial;
            take_news(run, &news);
        } else {
            attached = run->caller.error->cause == CAUSE_TIMED_OUT;
            if (!wait_for_transfer(run))
                return false;
        }
    }
    return true;
}

/* Follows a job that this command did not start, however long its node is down. */
static bool observe(struct run *run)
{
    struct msg_job_id id = {run->request->id};
    for (size_t told = 0; !run->job.ended; arena_reset(&run->scratch)) {
        struct msg_job_report report;
        if (ipc_transfer_report(&run->caller, &id, &report)) {
            told = told <= report.notes.count ? told : 0;
            take_news(run,
                      &(struct msg_job_news){report.job, .notes = {report.notes.items + told,
                                                                   report.notes.count - told}});
            told = report.notes.count;
        } else if (run->caller.error->fault == FAULT_DOWN) {
            run->job.state = job_state_name(JOB_WAITING);
            run->job.reason = "transfer stopped; a stored job goes on when it is back";
            show_progress(run);
        } else {
            return false;
        }
        clock_sleep_ms(run->job.ended ? 0 : OBSERVE_MS);
    }
    return true;
}

static void set_failure(struct run *run, enum job_state state, enum cause cause, const char *reason)
{
    run->job.state = job_state_name(state);
    run->job.reason = reason;
    run->job.fault = FAULT_FAILED;
    run->job.cause = cause;
    run->job.ended = true;
}

bool job_client_check_node(struct invocation *self, struct msg_job_request *request)
{
    struct ipc_caller caller;
    if (!command_caller(self, &caller))
        return false;
    if (!ipc_instance(self->ipc, STACK_SUPERVISOR) && !ipc_instance(self->ipc, "transfer"))
        return error_set(&self->error, FAULT_DOWN,
                         "this node is not running; start it with `fourwire up --detach`");
    bool local = !*request->peer &&
                 (job_action(request->action) == ACTION_SEND || offload_summary_applies(request));
    return local || location_peer(self, request->peer, &request->peer);
}

bool job_client_run(struct invocation *self, struct msg_job_request *request, int pipe,
                    const struct job_watcher *watcher, struct msg_job *outcome)
{
    struct run run = {.request = request, .pipe = pipe};
    if (watcher)
        run.watcher = *watcher;
    bool exists = request->id && *request->id;
    if ((!exists && !job_client_check_node(self, request)) || !command_caller(self, &run.caller))
        return false;
    char *id = arena_alloc(&self->arena, JOB_ID_DIGITS + 1);
    random_hex(id, JOB_ID_DIGITS + 1);
    schema_clear(schema_job(), &run.job);
    run.job.id = run.caller.job = request->id = exists ? request->id : id;
    run.job.action = request->action;
    run.job.peer = request->peer;
    run.caller.arena = &run.scratch;
    run.supervised = ipc_instance(self->ipc, STACK_SUPERVISOR) != 0;
    if (!exists)
        catch_interrupts();
    bool ended = exists ? observe(&run) : follow(&run);
    detach();
    if (interrupted && (!ended || run.job.fault))
        set_failure(&run, JOB_CANCELLED, CAUSE_CANCELLED, "interrupted");
    else if (run.abort.fault)
        set_failure(&run, JOB_FAILED, run.abort.cause, run.abort.text);
    else if (!ended && !exists && request->again)
        set_failure(&run, JOB_FAILED, self->error.cause,
                    arena_format(&run.scratch, "%s, then run the same command %s", self->error.text,
                                 pipe < 0 ? "to resume" : "again"));
    schema_copy(schema_job(), outcome, &run.job, &self->arena);
    arena_free(&run.scratch);
    arena_free(&run.arena);
    return outcome->ended;
}

bool job_client_detach(struct invocation *self, struct msg_job_request *request)
{
    struct ipc_caller caller;
    struct msg_job_id stored;
    if (!job_client_check_node(self, request) || !command_caller(self, &caller))
        return false;
    caller.timeout_ms = STORE_MS;
    if (!check_release(caller) || !ipc_transfer_submit(&caller, request, &stored))
        return false;
    if (self->json)
        command_print_json(self, json_pack("{sbss}", "ok", true, "id", stored.id));
    else if (command_flag(self, "quiet"))
        puts(stored.id);
    else
        printf("Stored job %s. `fourwire wait %.8s` follows it.\n", stored.id, stored.id);
    return true;
}
