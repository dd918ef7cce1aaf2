#include "services/transfer/acceptor.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "lib/clock.h"
#include "services/transfer/dialler/vigil.h"
#include "services/transfer/disk/area.h"
#include "services/transfer/session.h"
#include "services/transfer/wire/greeting.h"

#define GREETING_MS 10000
#define TICK_MS 100
/* The dialling end needs time to notice a cut before its own wait begins. */
#define SLACK_MS (VIGIL_OVERLAY_MS + 1000)
#define QUIET_NS ((int64_t)1500000000)
#define WIND_UP_MS 1500

void acceptor_inspect(const struct site *site, const struct config *config,
                      struct msg_peer_status *out, struct arena *arena)
{
    struct area area;
    struct error error;
    struct statvfs volume;
    *out = (struct msg_peer_status){0};
    if (!area_in_inbox(&(struct area_query){site->home, config, "", arena}, "", &area, &error)) {
        out->inbox_problem = arena_text(arena, error.text);
        return;
    }
    if (faccessat(area.root, ".", W_OK, 0) < 0 || fstatvfs(area.root, &volume) < 0) {
        error_system(&error, "cannot write in %s", area.path);
        out->inbox_problem = arena_text(arena, error.text);
    } else {
        out->inbox_free = (uint64_t)volume.f_bavail * volume.f_frsize;
    }
    close(area.root);
}

/* The job's own thread: it ends the session when that is over, stopped, or left alone too long. */
static void watch(void *argument)
{
    struct job *job = argument;
    struct session *session = job->session;
    struct error error;
    log_job(job->request.id);
    for (int64_t heard = clock_ms(); !session_poll(session, &error) && !job_is_stopped(job, &error);
         job_sleep(job, TICK_MS)) {
        bool attended = roster_is_attended(&session->roster, clock_ns() - QUIET_NS);
        job_set_waiting(job, attended ? NULL : "the peer is silent");
        if (attended)
            heard = clock_ms();
        session_note_silence(session, clock_ms() - heard > TICK_MS);
        if (clock_ms() - heard > job_retry_ms(job) + SLACK_MS)
            job_stop(job, FAULT_DOWN, "the peer did not come back");
    }
    session_close(session);
    job_end(job, error.fault ? &error : NULL);
    job_release(job);
}

static bool has_right(const struct arrival *arrival, enum action action, struct error *error)
{
    bool reads = action == ACTION_GET || action == ACTION_LS;
    return (reads ? arrival->handoff.may_read : arrival->handoff.may_write) ||
           error_set(error, FAULT_UNTRUSTED, "the ticket does not allow %s",
                     reads ? "reading" : "writing");
}

static struct job *begin(struct arrival *arrival, const struct msg_frame_job *greeting,
                         struct error *error)
{
    if (!has_right(arrival, job_action(greeting->action), error))
        return NULL;
    struct msg_job_request request = greeting_request(greeting, arrival->handoff.peer);
    request.id = arrival_job_id(arrival, request.id);
    struct job *job = arrival_new_job(arrival, &request, error);
    if (!job)
        return NULL;
    job->session = session_open(job, greeting->session, error);
    if (!job->session || !registry_add(arrival->registry, job, error)) {
        job_release(job);
        return NULL;
    }
    /* A removal since the first look may have missed this job. */
    if (!arrival_is_paired(arrival, error))
        job_stop(job, error->fault, error->text);
    if (!site_spawn(arrival->site, "job", watch, job_hold(job), error)) {
        session_close(job->session);
        job_end(job, error);
        job_release(job);
    }
    return job;
}

static void welcome(struct stream *stream, enum standing standing, const struct error *error)
{
    stream_put(stream, FRAME_WELCOME,
               &(struct msg_frame_welcome){.version = FRAME_VERSION,
                                           .standing = standing,
                                           .fault = error ? error->fault : FAULT_NONE,
                                           .reason = error ? error->text : NULL});
    stream_flush(stream);
}

/* For a stream that cannot join: if that is because the job is ending, says how it ended. */
static void tell_fate(struct stream *stream, struct job *job)
{
    struct error error;
    for (int64_t until = clock_ms() + WIND_UP_MS; !job_has_ended(job, &error); clock_sleep_ms(2)) {
        if (clock_ms() > until)
            return;
    }
    welcome(stream,
            !error.fault                ? STANDING_FINISHED
            : error.fault == FAULT_DOWN ? STANDING_UNKNOWN
                                        : STANDING_REFUSED,
            &error);
}

static void join(struct arrival *arrival, struct stream *stream, struct job *job,
                 const struct msg_frame_job *greeting)
{
    struct error error;
    if (!has_right(arrival, job->action, &error)) {
        welcome(stream, STANDING_REFUSED, &error);
        return;
    }
    struct meter *meter = arrival_meter(arrival, job);
    stream->number = greeting->stream;
    stream->wire = greeting->wire;
    if (greeting->stop)
        job_cancel(job, arena_format(&arrival->arena, "stopped by %s: %s", job->request.peer,
                                     greeting->reason));
    if (job->stopped || !meter || !roster_join(&job->session->roster, stream)) {
        tell_fate(stream, job);
        return;
    }
    welcome(stream, STANDING_JOINED, NULL);
    stream->meter = meter;
    job_ring(job);
    session_run(job->session, stream);
}

static void answer_inspection(struct arrival *arrival, struct stream *stream)
{
    struct msg_frame_welcome answer = {.version = FRAME_VERSION, .standing = STANDING_FINISHED};
    struct config *config = registry_config(arrival->registry);
    acceptor_inspect(arrival->site, config, &answer.status, &arrival->arena);
    config_release(config);
    stream_put(stream, FRAME_WELCOME, &answer);
    stream_flush(stream);
}

static void greet(struct arrival *arrival, struct stream *stream,
                  const struct msg_frame_job *greeting)
{
    static struct log_limit refusals;
    struct error error;
    struct job *job = NULL;
    log_job(greeting->id);
    if (greeting->version != FRAME_VERSION) {
        error_set(&error, FAULT_FAILED,
                  "version %" PRIu64 " of the stream protocol is not known here",
                  greeting->version);
    } else if (strcmp(greeting->action, "inspect") == 0) {
        if (arrival_is_paired(arrival, &error)) {
            answer_inspection(arrival, stream);
            return;
        }
    } else {
        job = registry_find_session(arrival->registry, arrival->handoff.tls_sha256,
                                    greeting->session);
        if (!job && (greeting->joined || greeting->stop))
            error_set(&error, FAULT_DOWN, "the session is not known here");
        else if (!job)
            job = begin(arrival, greeting, &error);
    }
    if (job) {
        join(arrival, stream, job, greeting);
        job_release(job);
        return;
    }
    if (log_allow(&refusals))
        log_warn("refused a stream from %s: %s", arrival->handoff.peer, error.text);
    welcome(stream, error.fault == FAULT_DOWN ? STANDING_UNKNOWN : STANDING_REFUSED, &error);
}

static struct stream *open_stream(struct arrival *arrival, struct error *error)
{
    struct channel *channel;
    if (arrival->handoff.tls) {
        struct ring *ring = ring_attach(arrival->connection, arrival->fd, error);
        if (!ring)
            return NULL;
        channel = channel_over_ring(ring);
        close(arrival->fd);
    } else {
        channel = channel_over_socket(arrival->fd, NULL);
        close(arrival->connection);
    }
    arrival->connection = arrival->fd = -1;
    return stream_new(channel, error);
}

void acceptor_serve(void *argument)
{
    struct arrival *arrival = argument;
    struct error error;
    struct frame frame;
    struct stream *stream = open_stream(arrival, &error);
    if (!stream)
        log_warn("%s", error.text);
    else if (stream_expect(stream, FRAME_JOB, &frame, GREETING_MS))
        greet(arrival, stream, &frame.as.job);
    else
        log_debug("a stream from %s ended at once: %s", arrival->handoff.peer, stream->error.text);
    if (stream)
        stream_free(stream);
    arrival_free(arrival);
}
