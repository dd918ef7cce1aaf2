#include "services/transfer/dialler/runner.h"

#include <stdlib.h>
#include <unistd.h>

#include "lib/clock.h"
#include "lib/memory.h"
#include "lib/os/process.h"
#include "lib/thread.h"

/* The peer may have to spin a disk up before it can open the destination. */
#define WELCOME_TIMEOUT_MS 30000

static void serve(struct runner *runner, struct stream *stream)
{
    struct session *session = runner->session;
    struct msg_frame_welcome welcome;
    bool greeted =
        approach_greet(stream, &runner->greeting, WELCOME_TIMEOUT_MS, &welcome, &runner->error);
    if (greeted && welcome.standing != STANDING_JOINED) {
        runner->standing =
            welcome.standing <= STANDING_FINISHED ? welcome.standing : STANDING_REFUSED;
        error_set(&runner->error, welcome.fault == FAULT_UNTRUSTED ? FAULT_UNTRUSTED : FAULT_FAILED,
                  "%s: %s", session->job->request.peer, welcome.reason);
    }
    if (!greeted || runner->standing != STANDING_JOINED) {
        roster_leave(&session->roster, stream);
        return;
    }
    int64_t opened = clock_ms();
    runner->opened = true;
    runner->state = RUNNER_OPEN;
    job_ring(session->job);
    stream->meter = runner->meter;
    session_run(session, stream);
    runner->error = stream->error;
    runner->lived_ms = clock_ms() - opened;
}

static void *run(void *argument)
{
    struct runner *runner = argument;
    struct job *job = runner->session->job;
    log_job(job->request.id);
    struct stream *stream = approach_dial(job->site, &runner->approach, job->request.id,
                                          runner->cancel, APPROACH_TIMEOUT_MS, &runner->error);
    if (stream) {
        stream->number = runner->greeting.stream;
        stream->wire = runner->greeting.wire;
        if (roster_join(&runner->session->roster, stream))
            serve(runner, stream);
        else
            error_set(&runner->error, FAULT_FAILED, "the stream is no longer wanted");
        stream_free(stream);
    }
    runner->state = RUNNER_OVER;
    job_ring(job);
    return NULL;
}

struct runner *runner_start(struct session *session, const struct approach *approach,
                            const struct msg_frame_job *greeting, struct meter *meter,
                            struct error *error)
{
    struct runner *runner = memory_zeroed(sizeof *runner);
    runner->session = session;
    runner->approach = *approach;
    runner->greeting = *greeting;
    runner->meter = meter;
    runner->cancel = process_bell_open();
    if (runner->cancel < 0)
        error_system(error, "cannot open a stream");
    else if (thread_start(&runner->thread, "stream", run, runner, error))
        return runner;
    else
        close(runner->cancel);
    free(runner);
    return NULL;
}

void runner_dismiss(struct runner *runner)
{
    runner->dismissed = true;
    process_bell_ring(runner->cancel);
    roster_retire_one(&runner->session->roster, runner->greeting.stream);
}

void runner_free(struct runner *runner)
{
    pthread_join(runner->thread, NULL);
    close(runner->cancel);
    free(runner);
}
