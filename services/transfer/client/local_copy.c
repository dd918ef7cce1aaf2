#include "services/transfer/client/local_copy.h"

#include <stdlib.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/memory.h"
#include "lib/os/socket.h"
#include "lib/os/thread.h"
#include "services/transfer/disk/local_folder.h"
#include "services/transfer/job/job_record.h"
#include "services/transfer/session/session.h"

#define TICK_MS 50
/* A second stream pays off only among many files, which can be made side by side. */
#define FILES_A_STREAM 256
#define STREAMS_MAX 4

/* One end of a stream, and the thread that serves it. */
struct local_stream {
    SLIST_ENTRY(local_stream) link;
    struct session *session;
    struct stream *stream;
    pthread_t thread;
    atomic_bool over;
};

/* The sending or the receiving side. */
struct side {
    struct job *job;
    struct session *session;
    struct link_stats *stats;
    SLIST_HEAD(, local_stream) streams;
    size_t count;
};

struct local_copy {
    struct side from, to;
    uint64_t numbers; /* the last that was given to a stream */
};

static void *serve(void *argument)
{
    struct local_stream *end = argument;
    log_job(end->session->job->request.id);
    session_run(end->session, end->stream);
    stream_free(end->stream);
    end->over = true;
    return NULL;
}

/* Takes over the ring. */
static bool start_stream(struct side *side, struct ring *ring, uint64_t number, struct error *error)
{
    struct stream_set *set = &side->session->stream_set;
    struct stream *stream = stream_new(channel_over_ring(ring), error);
    if (!stream)
        return false;
    stream->number = number;
    stream->stats = side->stats;
    struct local_stream *end = memory_zeroed(sizeof *end);
    *end = (struct local_stream){.session = side->session, .stream = stream};
    if (!stream_set_join(set, stream)) {
        error_fail(error, CAUSE_TIMED_OUT, "a disk has stopped answering");
    } else if (!thread_start(&end->thread, "stream", serve, end, error)) {
        stream_set_leave(set, stream);
    } else {
        SLIST_INSERT_HEAD(&side->streams, end, link);
        side->count++;
        return true;
    }
    stream_free(stream);
    free(end);
    return false;
}

static bool open_stream(struct local_copy *copy, struct error *error)
{
    int wakeups[2], memory;
    if (!socket_pair(wakeups))
        return error_system(error, "cannot open a stream");
    struct ring *out = ring_create(wakeups[0], &memory, error);
    struct ring *in = out ? ring_attach(wakeups[1], memory, error) : NULL;
    close(out ? memory : wakeups[0]);
    if (!in)
        close(wakeups[1]);
    if (in && start_stream(&copy->to, in, ++copy->numbers, error))
        return start_stream(&copy->from, out, copy->numbers, error);
    if (out)
        ring_close(out);
    return false;
}

/* With `all`, it waits for those that are not over yet. */
static void reap(struct side *side, bool all)
{
    for (struct local_stream **at = &SLIST_FIRST(&side->streams), *end; (end = *at);) {
        if (!all && !end->over) {
            at = &SLIST_NEXT(end, link);
            continue;
        }
        *at = SLIST_NEXT(end, link);
        pthread_join(end->thread, NULL);
        free(end);
        side->count--;
    }
}

/* A stream ends early only if a disk has kept it silent for a minute. */
static bool keep_streams_open(struct local_copy *copy, struct error *error)
{
    const struct job *job = copy->from.job;
    uint64_t wanted = 1 + job->tally.files / FILES_A_STREAM;
    wanted = job->request.streams   ? job->request.streams
             : wanted < STREAMS_MAX ? wanted
                                    : STREAMS_MAX;
    reap(&copy->from, false);
    reap(&copy->to, false);
    while (copy->from.count < wanted) {
        if (!open_stream(copy, error))
            return copy->from.count != 0;
    }
    return true;
}

static bool has_receiver_failed(struct side *to, struct error *error)
{
    return (session_poll(to->session, error) && error->fault) || job_is_stopped(to->job, error);
}

static bool run(struct local_copy *copy, struct error *error)
{
    struct job *job = copy->from.job;
    job_set_waiting(job, NULL);
    for (int64_t started = clock_ms(); !session_poll(copy->from.session, error);) {
        if (job_is_stopped(job, error) || has_receiver_failed(&copy->to, error) ||
            !keep_streams_open(copy, error))
            return false;
        job_note_progress(job);
        int64_t tick = (clock_ms() - started) / 2 + 2;
        if (tick >= TICK_MS)
            job_record_save(job);
        job_sleep(job, tick < TICK_MS ? (int)tick : TICK_MS);
    }
    return !error->fault;
}

static bool open_side(struct side *side, struct error *error)
{
    struct msg_job_wire facts = {.kind = JOB_WIRE_LOCAL, .link = JOB_WIRE_LOCAL, .interface = ""};
    if (job_wire(side->job, &facts, &side->stats) < 0)
        return error_fail(error, CAUSE_LIMIT, "the job has used too many wires");
    side->session = session_open(side->job, 0, error);
    return side->session != NULL;
}

static void close_side(struct side *side)
{
    if (!side->session)
        return;
    session_close(side->session);
    reap(side, true);
    session_free(side->session);
}

static bool agree(struct local_copy *copy, struct error *error)
{
    struct session *from = copy->from.session, *to = copy->to.session;
    return session_agree(to, &from->terms, error) && session_agree(from, &to->terms, error);
}

bool local_copy_run(struct job *job, struct error *error)
{
    const char *folder = job->request.remote;
    if (*folder != '/')
        return error_set(error, FAULT_USAGE, "a job needs a peer, or a folder to write in");
    if (!local_folder_check(job->ctx->home, folder, job->request.local, error))
        return false;
    struct local_copy copy = {.from.job = job, .to.job = job_new_local_receiver(job, error)};
    if (!copy.to.job)
        return false;
    job_set_destination(job, folder);
    /* The second check notes the volume of a folder that has just been made. */
    bool ok = open_side(&copy.to, error) && share_check_volume(job->ctx->home, folder, error) &&
              open_side(&copy.from, error) && agree(&copy, error) && run(&copy, error);
    close_side(&copy.from);
    close_side(&copy.to);
    job_release(copy.to.job);
    return ok;
}
