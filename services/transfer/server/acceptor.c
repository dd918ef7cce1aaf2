#include "services/transfer/server/acceptor.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/os/system.h"
#include "proto/features.h"
#include "services/transfer/disk/share.h"
#include "services/transfer/server/folder_server.h"
#include "services/transfer/server/manage.h"
#include "services/transfer/session/session.h"
#include "services/transfer/stream/job_frame.h"

#define JOB_FRAME_MS 10000
#define TICK_MS 100
/* The dialling end needs time to notice a cut before its own wait begins. */
#define SLACK_MS (STREAM_OVERLAY_SILENCE_MS + 1000)
#define QUIET_NS ((int64_t)1500000000)
#define STOPPED_MS 2000
#define JOB_END_MS 1500

void acceptor_inspect(const struct context *ctx, const struct config *config,
                      struct msg_peer_status *out, struct arena *arena)
{
    struct share inbox;
    struct error error;
    struct statvfs volume;
    *out = (struct msg_peer_status){0};
    if (!share_open(&(struct share_query){ctx->home, config, "", arena}, SHARE_INSPECT, "", &inbox,
                    &error)) {
        out->inbox_problem = arena_text(arena, error.text);
        out->inbox_withheld = system_withholds_file(error.number);
        return;
    }
    if (faccessat(inbox.root, ".", W_OK, 0) < 0 || fstatvfs(inbox.root, &volume) < 0) {
        error_system(&error, "cannot write in %s", inbox.path);
        out->inbox_problem = arena_text(arena, error.text);
    } else {
        out->inbox_free = (uint64_t)volume.f_bavail * volume.f_frsize;
    }
    close(inbox.root);
}

/* The job's own thread: closes the session once it has finished, is stopped, or has had no
 * stream for the retry time. */
static void run_job(void *argument)
{
    struct job *job = argument;
    struct session *session = job->session;
    struct error error;
    log_job(job->request.id);
    for (int64_t heard = clock_ms(), looked = heard;
         !session_poll(session, &error) && !job_is_stopped(job, &error); job_sleep(job, TICK_MS)) {
        bool connected = stream_set_is_attended(&session->stream_set, clock_ns() - QUIET_NS);
        job_set_waiting(job, connected ? NULL : "the peer is silent");
        /* Time for which this process was stopped is not the peer's silence. */
        if (connected || clock_ms() - looked > STOPPED_MS)
            heard = clock_ms();
        looked = clock_ms();
        session_note_silence(session, clock_ms() - heard > TICK_MS);
        if (clock_ms() - heard > job_retry_ms(job) + SLACK_MS)
            job_stop(job, FAULT_DOWN, "the peer did not come back");
    }
    session_close(session);
    job_end(job, error.fault ? &error : NULL);
    job_release(job);
}

static bool has_right(const struct inbound *inbound, enum action action, struct error *error)
{
    bool reads = action == ACTION_GET || action == ACTION_LS || action == ACTION_VERIFY;
    return (reads ? inbound->handoff.may_read : inbound->handoff.may_write) ||
           error_set(error, FAULT_UNTRUSTED, "the ticket does not allow %s",
                     reads ? "reading" : "writing");
}

static struct job *start_job(struct inbound *inbound, const struct msg_frame_job *job_frame,
                             struct error *error)
{
    if (!has_right(inbound, job_action(job_frame->action), error))
        return NULL;
    struct msg_job_request request = job_frame_request(job_frame, inbound->handoff.peer);
    request.id = inbound_job_id(inbound, request.id);
    struct job *job = inbound_new_job(inbound, &request, error);
    if (!job)
        return NULL;
    job->session_id = job_frame->session;
    job->free_session = session_free;
    if (features_check_ours(&job_frame->terms, job->config->name, error))
        job->session = session_open(job, job_frame->session, error);
    if (!job->session || !job_table_add(inbound->table, job, error)) {
        job_release(job);
        return NULL;
    }
    /* If the peer was removed just now, its jobs were stopped before this one was in the table. */
    if (!inbound_is_paired(inbound, error))
        job_stop(job, error->fault, error->text);
    if (!context_spawn(inbound->ctx, "job", run_job, job_hold(job), error)) {
        session_close(job->session);
        job_end(job, error);
        job_release(job);
    }
    return job;
}

static void send_welcome(struct stream *stream, enum standing standing, const struct error *error)
{
    stream_put(stream, FRAME_WELCOME,
               &(struct msg_frame_welcome){.version = FRAME_VERSION,
                                           .standing = standing,
                                           .fault = error ? error->fault : FAULT_NONE,
                                           .cause = error ? error->cause : CAUSE_OTHER,
                                           .reason = error ? error->text : NULL});
    stream_flush(stream);
}

/* For a stream that cannot join: if that is because the job is ending, says how it ended. */
static void report_outcome(struct stream *stream, struct job *job)
{
    struct error error;
    for (int64_t until = clock_ms() + JOB_END_MS; !job_has_ended(job, &error); clock_sleep_ms(2)) {
        if (clock_ms() > until)
            return;
    }
    send_welcome(stream,
                 !error.fault                ? STANDING_FINISHED
                 : error.fault == FAULT_DOWN ? STANDING_UNKNOWN
                                             : STANDING_REFUSED,
                 &error);
}

static void join(struct inbound *inbound, struct stream *stream, struct job *job,
                 const struct msg_frame_job *job_frame)
{
    struct error error;
    if (!has_right(inbound, job->action, &error)) {
        send_welcome(stream, STANDING_REFUSED, &error);
        return;
    }
    struct link_stats *stats = inbound_link_stats(inbound, job);
    stream->number = job_frame->stream;
    stream->wire = job_frame->wire;
    if (job_frame->stop)
        job_cancel(job, arena_format(&inbound->arena, "stopped by %s: %s", job->request.peer,
                                     job_frame->reason));
    if (job->stopped || !stats || !stream_set_join(&job->session->stream_set, stream)) {
        report_outcome(stream, job);
        return;
    }
    stream_put(stream, FRAME_WELCOME,
               &(struct msg_frame_welcome){.version = FRAME_VERSION,
                                           .standing = STANDING_JOINED,
                                           .destination = job->session->destination,
                                           .remark = job->session->remark,
                                           .terms = job->session->terms});
    stream_flush(stream);
    if (!session_agree(job->session, &job_frame->terms, &error))
        job_fail(job, &error);
    stream->stats = stats;
    job_wake(job);
    session_run(job->session, stream);
}

static void answer_inspection(struct inbound *inbound, struct stream *stream)
{
    struct msg_frame_welcome answer = {.version = FRAME_VERSION, .standing = STANDING_FINISHED};
    struct config *config = job_table_config(inbound->table);
    acceptor_inspect(inbound->ctx, config, &answer.status, &inbound->arena);
    config_release(config);
    stream_put(stream, FRAME_WELCOME, &answer);
    stream_flush(stream);
}

static bool answer_operation(struct inbound *inbound, struct stream *stream,
                             const struct msg_share_operation *operation, struct error *error)
{
    if (!has_right(inbound, ACTION_LS, error) ||
        (manage_writes(operation) && !has_right(inbound, ACTION_SEND, error)) ||
        !inbound_is_paired(inbound, error))
        return false;
    struct msg_frame_welcome answer = {.version = FRAME_VERSION, .standing = STANDING_FINISHED};
    struct config *config = job_table_config(inbound->table);
    struct share_query query = {inbound->ctx->home, config, inbound->handoff.peer, &inbound->arena};
    bool ok = manage_run(&query, operation, &answer.result, error);
    if (ok && manage_writes(operation))
        log_info("%s ran %s %s %s", query.peer, operation->verb, operation->path, operation->to);
    if (ok) {
        stream_put(stream, FRAME_WELCOME, &answer);
        stream_flush(stream);
    }
    config_release(config);
    return ok;
}

static void answer_job_frame(struct inbound *inbound, struct stream *stream,
                             const struct msg_frame_job *job_frame)
{
    static struct log_limit refusals;
    struct error error;
    struct job *job = NULL;
    log_job(job_frame->id);
    if (job_frame->version != FRAME_VERSION) {
        error_set(&error, FAULT_FAILED,
                  "version %" PRIu64 " of the stream protocol is not known here",
                  job_frame->version);
    } else if (strcmp(job_frame->action, "inspect") == 0) {
        if (inbound_is_paired(inbound, &error)) {
            answer_inspection(inbound, stream);
            return;
        }
    } else if (folder_server_takes(job_action(job_frame->action))) {
        if (has_right(inbound, job_action(job_frame->action), &error) &&
            folder_server_serve(inbound, stream, job_frame, &error))
            return;
    } else if (strcmp(job_frame->action, "manage") == 0) {
        if (answer_operation(inbound, stream, &job_frame->operation, &error))
            return;
    } else {
        job =
            job_table_find_session(inbound->table, inbound->handoff.tls_sha256, job_frame->session);
        if (!job && (job_frame->joined || job_frame->stop))
            error_set(&error, FAULT_DOWN, "the session is not known here");
        else if (!job)
            job = start_job(inbound, job_frame, &error);
    }
    if (job) {
        join(inbound, stream, job, job_frame);
        job_release(job);
        return;
    }
    if (log_allow(&refusals))
        log_warn("refused a stream from %s: %s", inbound->handoff.peer, error.text);
    send_welcome(stream, error.fault == FAULT_DOWN ? STANDING_UNKNOWN : STANDING_REFUSED, &error);
}

static struct stream *open_stream(struct inbound *inbound, struct error *error)
{
    struct channel *channel;
    if (inbound->handoff.tls) {
        struct ring *ring = ring_attach(inbound->connection, inbound->fd, error);
        if (!ring)
            return NULL;
        channel = channel_over_ring(ring);
        close(inbound->fd);
    } else {
        channel = channel_over_socket(inbound->fd, NULL);
        close(inbound->connection);
    }
    inbound->connection = inbound->fd = -1;
    return stream_new(channel, error);
}

void acceptor_serve(void *argument)
{
    struct inbound *inbound = argument;
    struct error error;
    struct frame frame;
    struct stream *stream = open_stream(inbound, &error);
    if (!stream)
        log_warn("%s", error.text);
    else if (stream_expect(stream, FRAME_JOB, &frame, JOB_FRAME_MS))
        answer_job_frame(inbound, stream, &frame.as.job);
    else
        log_debug("a stream from %s ended at once: %s", inbound->handoff.peer, stream->error.text);
    if (stream)
        stream_free(stream);
    inbound_free(inbound);
}
