#include "services/transfer/client/stream_worker.h"

#include <stdlib.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/memory.h"
#include "lib/os/process.h"
#include "lib/os/thread.h"

/* The peer may have to spin a disk up before it can open the destination. */
#define WELCOME_TIMEOUT_MS 30000

static void hear_welcome(struct job *job, const struct msg_frame_welcome *welcome)
{
    if (atomic_exchange(&job->welcomed, true) || job->destination.kind != ENDPOINT_PEER)
        return;
    job_set_destination(job, welcome->destination);
    if (*welcome->remark)
        job_events_tell(job, &(struct msg_job_note){.kind = job_note_kind_name(NOTE_WARNING),
                                                    .reason = welcome->remark});
}

static void serve(struct stream_worker *worker, struct stream *stream)
{
    struct session *session = worker->session;
    struct msg_frame_welcome welcome;
    bool greeted =
        connector_greet(stream, &worker->job_frame, WELCOME_TIMEOUT_MS, &welcome, &worker->error);
    if (greeted && welcome.standing != STANDING_JOINED) {
        worker->standing =
            welcome.standing <= STANDING_FINISHED ? welcome.standing : STANDING_REFUSED;
        error_set(&worker->error, welcome.fault == FAULT_UNTRUSTED ? FAULT_UNTRUSTED : FAULT_FAILED,
                  "on %s: %s", session->job->request.peer, welcome.reason);
        if (welcome.cause && welcome.cause < CAUSES)
            error_because(&worker->error, (enum cause)welcome.cause);
    } else if (greeted && !session_agree(session, &welcome.terms, &worker->error)) {
        job_fail(session->job, &worker->error);
        greeted = false;
        worker->opened = true;
    }
    if (!greeted || worker->standing != STANDING_JOINED) {
        stream_set_leave(&session->stream_set, stream);
        return;
    }
    hear_welcome(session->job, &welcome);
    int64_t opened = clock_ms();
    worker->opened = true;
    worker->state = STREAM_WORKER_OPEN;
    job_ring(session->job);
    stream->stats = worker->stats;
    session_run(session, stream);
    worker->error = stream->error;
    worker->lived_ms = clock_ms() - opened;
}

static void *run(void *argument)
{
    struct stream_worker *worker = argument;
    struct job *job = worker->session->job;
    log_job(job->request.id);
    struct stream *stream = connector_dial(job->ctx, &worker->connector, job->request.id,
                                           worker->cancel, CONNECTOR_TIMEOUT_MS, &worker->error);
    if (stream) {
        stream->number = worker->job_frame.stream;
        stream->wire = worker->job_frame.wire;
        if (stream_set_join(&worker->session->stream_set, stream))
            serve(worker, stream);
        else
            error_set(&worker->error, FAULT_FAILED, "the stream is no longer wanted");
        stream_free(stream);
    }
    worker->state = STREAM_WORKER_OVER;
    job_ring(job);
    return NULL;
}

struct stream_worker *stream_worker_start(struct session *session,
                                          const struct connector *connector,
                                          const struct msg_frame_job *job_frame,
                                          struct link_stats *stats, struct error *error)
{
    struct stream_worker *worker = memory_zeroed(sizeof *worker);
    worker->session = session;
    worker->connector = *connector;
    worker->job_frame = *job_frame;
    worker->stats = stats;
    worker->cancel = wakeup_open();
    if (worker->cancel < 0)
        error_system(error, "cannot open a stream");
    else if (thread_start(&worker->thread, "stream", run, worker, error))
        return worker;
    else
        close(worker->cancel);
    free(worker);
    return NULL;
}

void stream_worker_dismiss(struct stream_worker *worker)
{
    worker->dismissed = true;
    wakeup_signal(worker->cancel);
    stream_set_retire_one(&worker->session->stream_set, worker->job_frame.stream);
}

void stream_worker_free(struct stream_worker *worker)
{
    pthread_join(worker->thread, NULL);
    close(worker->cancel);
    free(worker);
}
