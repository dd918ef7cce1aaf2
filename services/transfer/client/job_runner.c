#include "services/transfer/client/job_runner.h"

#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/os/random.h"
#include "services/transfer/client/between_peers.h"
#include "services/transfer/client/local_copy.h"
#include "services/transfer/disk/fanout.h"
#include "services/transfer/job/job_events.h"
#include "services/transfer/job/job_record.h"
#include "services/transfer/job/job_table.h"
#include "services/transfer/manifest/manifest.h"

#define TICK_MS 50
#define AGAIN_MS 200
/* In a row that get no further. */
#define PEER_RESTARTS_MAX 25
#define OWN_RESTARTS_MAX 10

static void tell_restart(struct job *job, const char *text)
{
    log_info("%s", text);
    job_events_tell(
        job, &(struct msg_job_note){.kind = job_note_kind_name(NOTE_RESTART), .reason = text});
}

/* Runs one session. STANDING_JOINED means that it failed at this end, and the peer may not know. */
static enum standing run_session(struct wire_keeper *keeper, struct error *error)
{
    for (int64_t started = clock_ms(), saved = started;;) {
        int64_t now = clock_ms();
        if (session_poll(keeper->session, error))
            return error->fault ? STANDING_JOINED : STANDING_FINISHED;
        if (job_is_stopped(keeper->job, error))
            return STANDING_JOINED;
        job_note_progress(keeper->job);
        if (now - saved >= TICK_MS && !keeper->waiting_since) {
            job_record_save(keeper->job);
            saved = now;
        }
        enum standing standing = wire_keeper_poll(keeper, error);
        if (standing != STANDING_JOINED)
            return standing;
        /* Quick at first, while the size of the job is coming to light. */
        int64_t tick = (now - started) / 2 + 2;
        job_sleep(keeper->job, tick < TICK_MS ? (int)tick : TICK_MS);
    }
}

/* Returns STANDING_FINISHED, STANDING_UNKNOWN if the peer has lost the session, or else fails. */
static enum standing attempt(struct wire_keeper *keeper, struct error *error)
{
    uint64_t id;
    random_bytes(&id, sizeof id);
    id >>= 1;
    if (*keeper->job->request.from_peer)
        return between_peers_attempt(keeper, id, error);
    struct session *session = session_open(keeper->job, id, error);
    if (!session)
        return STANDING_REFUSED;
    wire_keeper_begin(keeper, session);
    enum standing standing = run_session(keeper, error);
    if (standing == STANDING_FINISHED && keeper->job->source.kind == ENDPOINT_PEER)
        wire_keeper_await_hang_up(keeper);
    stream_pool_close(&keeper->pool);
    /* Only a sender may take the peer's word that all is done, and only once it has said so too. */
    if (standing == STANDING_FINISHED && session_poll(session, error))
        standing = error->fault ? STANDING_REFUSED : STANDING_FINISHED;
    else if (standing == STANDING_FINISHED && !session_accept_finish(session))
        standing = STANDING_UNKNOWN;
    session_free(session);
    if (standing == STANDING_JOINED && error->fault != FAULT_DOWN)
        wire_keeper_send_stop(keeper, id, error);
    return standing;
}

static bool run_attempts(struct wire_keeper *keeper, struct error *error)
{
    struct job *job = keeper->job;
    for (unsigned restarts = 0;; restarts++) {
        uint64_t furthest = job->furthest;
        enum standing standing = attempt(keeper, error);
        if (standing != STANDING_UNKNOWN)
            return standing == STANDING_FINISHED;
        restarts = job->furthest > furthest ? 0 : restarts;
        if (job->pipe_used || job->destination.kind == ENDPOINT_LISTING)
            return error_fail(error, CAUSE_CLOSED,
                              "%s no longer has the job, and a pipe or a listing cannot start "
                              "over; see `fourwire logs` there",
                              job->request.peer);
        if (restarts == PEER_RESTARTS_MAX)
            return error_fail(error, CAUSE_CLOSED,
                              "transfer at %s%s%s keeps losing the job; see `fourwire logs` there",
                              job->request.peer, *job->request.from_peer ? " or " : "",
                              job->request.from_peer);
        tell_restart(job, "the peer lost track of the job, so it resumes from what is on disk");
        manifest_reset(job->manifest);
        clock_sleep_ms(restarts ? AGAIN_MS : 0);
    }
}

/* Goes on from the record that an earlier transfer left. */
static bool take_over(struct job *job, struct error *error)
{
    job_record_load(job);
    if (job->request.pipe)
        return error_fail(error, CAUSE_NOT_RUNNING,
                          "transfer stopped, and a pipe cannot be rewound; run the command again");
    if (++job->restarts > OWN_RESTARTS_MAX)
        return error_fail(error, CAUSE_NOT_RUNNING,
                          "transfer keeps losing this job; see `fourwire logs transfer`");
    job_record_save(job);
    tell_restart(job, "transfer was restarted");
    return true;
}

static bool await_turn(struct job *job, struct error *error)
{
    while (!job->parent && !job_table_has_turn(job->table, job)) {
        if (job_is_stopped(job, error))
            return false;
        job_set_waiting(job, "earlier jobs are running, as many as can at once");
        job_sleep(job, AGAIN_MS);
    }
    return true;
}

static bool run_job(struct wire_keeper *keeper, struct error *error)
{
    struct job *job = keeper->job;
    if (job->action == ACTION_OFFLOAD || job->action == ACTION_VERIFY)
        return job->ctx->run_offload(job, error);
    return *job->request.peer ? run_attempts(keeper, error) : local_copy_run(job, error);
}

void job_runner_run(void *argument)
{
    struct job *job = argument;
    struct wire_keeper keeper;
    struct error error;
    wire_keeper_init(&keeper, job);
    log_job(job->request.id);
    log_info("%s, with %s", job->request.action,
             *job->request.peer ? job->request.peer : "a local folder");
    if (job->destination.kind == ENDPOINT_FILES && job->destination.paths.count)
        job_set_destination(job, job->destination.paths.items[0]);
    job->manifest = *job->request.receipt ? manifest_open(job, &error) : NULL;
    bool ok = (!*job->request.receipt || job->manifest) &&
              (!job->request.again || take_over(job, &error)) && await_turn(job, &error) &&
              run_job(&keeper, &error) && manifest_write(job->manifest, &error);
    manifest_free(job->manifest);
    if (job->fanout)
        fanout_leave(job->fanout);
    if (job->pipe >= 0)
        close(job->pipe);
    wire_keeper_free(&keeper);
    /* FAULT_DOWN tells the command that the next transfer will go on with the job. */
    if (!ok && error.fault == FAULT_DOWN && !job->ctx->stopping)
        error.fault = FAULT_FAILED;
    if (!ok && error.fault == FAULT_DOWN)
        job_record_save(job);
    else
        job_record_remove(job);
    job_end(job, ok ? NULL : &error);
    job_release(job);
}
