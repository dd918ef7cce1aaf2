#include "services/transfer/client/stream_pool.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/memory.h"
#include "lib/net/pacer.h"
#include "lib/os/sched.h"
#include "lib/os/thread.h"
#include "lib/os/wakeup.h"
#include "services/transfer/job/job_events.h"
#include "services/transfer/stream/job_frame.h"

#define REDIAL_MS 50
#define SHORT_LIFE_MS 1000
#define SHORT_LIVED_MAX 200
/* A stream is worth opening for this much work. */
#define BYTES_A_STREAM ((uint64_t)2 << 20)
#define FILES_A_STREAM 256
/* The peer may have to spin a disk up before it can open the destination. */
#define WELCOME_TIMEOUT_MS 30000

enum stream_worker_state {
    STREAM_WORKER_DIALLING,
    STREAM_WORKER_OPEN,
    STREAM_WORKER_OVER
};

/* A thread that dials one stream and serves it. It wakes the job when the stream opens and ends. */
struct stream_worker {
    SLIST_ENTRY(stream_worker) link;
    struct session *session;
    struct connector connector;
    struct msg_frame_job job_frame;
    struct link_stats *stats;
    pthread_t thread;
    int cancel;
    int proceed; /* -1 unless it connects ahead of the welcome, which it then waits for */
    bool cancelled;
    _Atomic enum stream_worker_state state;

    /* Once it is over. */
    bool opened;
    enum standing standing;
    int64_t lived_ms;
    struct error error;
};

static void on_welcome(struct job *job, const struct msg_frame_welcome *welcome)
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
    bool greeted = connector_greet(stream, NULL, WELCOME_TIMEOUT_MS, &welcome, &worker->error);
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
    on_welcome(session->job, &welcome);
    int64_t opened = clock_ms();
    worker->opened = true;
    worker->state = STREAM_WORKER_OPEN;
    job_wake(session->job);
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
    struct stream *stream = connector_dial_job(job->ctx, &worker->connector, &worker->job_frame,
                                               worker->cancel, worker->proceed, &worker->error);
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
    job_wake(job);
    return NULL;
}

static struct stream_worker *stream_worker_start(struct session *session,
                                                 const struct connector *connector,
                                                 const struct msg_frame_job *job_frame,
                                                 struct link_stats *stats, bool ahead,
                                                 struct error *error)
{
    struct stream_worker *worker = memory_zeroed(sizeof *worker);
    worker->session = session;
    worker->connector = *connector;
    worker->job_frame = *job_frame;
    worker->stats = stats;
    worker->cancel = wakeup_open();
    worker->proceed = ahead ? wakeup_open() : -1;
    if (worker->cancel < 0 || (ahead && worker->proceed < 0))
        error_system(error, "cannot open a stream");
    else if (thread_start(&worker->thread, "stream", run, worker, error))
        return worker;
    wakeup_close(worker->cancel);
    wakeup_close(worker->proceed);
    free(worker);
    return NULL;
}

/* It may take a moment to be over. */
static void stream_worker_cancel(struct stream_worker *worker)
{
    worker->cancelled = true;
    wakeup_signal(worker->cancel);
    stream_set_retire_one(&worker->session->stream_set, worker->job_frame.stream);
}

static void stream_worker_free(struct stream_worker *worker)
{
    pthread_join(worker->thread, NULL);
    wakeup_close(worker->cancel);
    wakeup_close(worker->proceed);
    free(worker);
}

void stream_pool_add(struct stream_pool *pool, const struct connector *connector, int64_t now)
{
    const struct msg_job_request *request = &pool->session->job->request;
    bool fast = connector->rtt_ms < CONNECTOR_FAR_MS && !request->streams;
    struct pool_link link = {
        .connector = *connector,
        .count = stream_count_start(connector->streams, fast ? (unsigned)sched_cpu_count() : 0)};
    struct msg_job_wire facts = {.kind = connector->kind,
                                 .link = connector->link,
                                 .interface = connector->interface,
                                 .tls = connector->tls};
    int wire = job_wire(pool->session->job, &facts, &link.stats);
    if (wire < 0 || pool->count == LIMIT_WIRES)
        return;
    link.wire = (uint64_t)wire;
    link_monitor_start(&link.monitor, connector->rtt_ms, now);
    pool->links[pool->count++] = link;
}

void stream_pool_drop(struct stream_pool *pool, size_t index)
{
    struct pool_link *link = &pool->links[index];
    struct stream_worker *worker;
    SLIST_FOREACH(worker, &pool->workers, link)
    {
        if (worker->job_frame.wire == link->wire)
            stream_worker_cancel(worker);
    }
    link_monitor_stop(&link->monitor);
    memmove(link, link + 1, (--pool->count - index) * sizeof *link);
}

static void lose(struct stream_pool *pool, struct pool_link *link, const struct error *why)
{
    struct connector connector = link->connector;
    stream_pool_drop(pool, (size_t)(link - pool->links));
    pool->lost(pool->context, &connector, why);
}

static struct pool_link *link_of(struct stream_pool *pool, const struct stream_worker *worker)
{
    for (size_t i = 0; i < pool->count && !worker->cancelled; i++) {
        if (pool->links[i].wire == worker->job_frame.wire)
            return &pool->links[i];
    }
    return NULL;
}

static void count_streams(struct stream_pool *pool)
{
    for (size_t i = 0; i < pool->count; i++)
        pool->links[i].open = pool->links[i].dialling = 0;
    const struct stream_worker *worker;
    SLIST_FOREACH(worker, &pool->workers, link)
    {
        struct pool_link *link = link_of(pool, worker);
        enum stream_worker_state state = worker->state;
        if (link) {
            link->open += state == STREAM_WORKER_OPEN;
            link->dialling += state != STREAM_WORKER_OPEN;
        }
        pool->welcomed = pool->welcomed || state == STREAM_WORKER_OPEN;
    }
}

static void refuse(struct stream_pool *pool, enum standing standing, const struct error *error)
{
    if (pool->standing == STANDING_JOINED) {
        pool->standing = standing;
        pool->refusal = *error;
    }
}

static void on_worker_ended(struct stream_pool *pool, struct stream_worker *worker, int64_t now)
{
    struct pool_link *link = link_of(pool, worker);
    struct error *error = &worker->error;
    pool->welcomed = pool->welcomed || worker->opened;
    if (worker->standing != STANDING_JOINED)
        refuse(pool, worker->standing, error);
    if (!link)
        return;
    link->dial_at = now + REDIAL_MS;
    if (worker->opened && worker->lived_ms < SHORT_LIFE_MS &&
        ++pool->short_lived > SHORT_LIVED_MAX) {
        error_wrap(error, "streams keep breaking before anything gets across");
        refuse(pool, STANDING_REFUSED, error);
    } else if (!worker->opened && error->fault == FAULT_USAGE) {
        refuse(pool, STANDING_REFUSED, error);
    } else if (!worker->opened && worker->proceed >= 0) {
        link->ahead_failed = true;
    } else if (!worker->opened && !link->open && worker->standing == STANDING_JOINED) {
        lose(pool, link, error);
    }
}

static void reap(struct stream_pool *pool, int64_t now)
{
    for (struct stream_worker **at = &SLIST_FIRST(&pool->workers), *worker; (worker = *at);) {
        if (worker->state != STREAM_WORKER_OVER) {
            at = &SLIST_NEXT(worker, link);
            continue;
        }
        *at = SLIST_NEXT(worker, link);
        on_worker_ended(pool, worker, now);
        stream_worker_free(worker);
    }
}

static void let_proceed(struct stream_pool *pool)
{
    const struct stream_worker *worker;
    SLIST_FOREACH(worker, &pool->workers, link)
    {
        if (worker->proceed >= 0 && worker->state == STREAM_WORKER_DIALLING)
            wakeup_signal(worker->proceed);
    }
}

static bool is_alive(struct stream_pool *pool, struct pool_link *link, int64_t now,
                     struct error *why)
{
    bool up = context_link_is_up(pool->session->job->ctx, link->connector.index);
    link->link_seen = link->link_seen || up;
    if (link->link_seen && !up)
        return error_set(why, FAULT_UNREACHABLE, "its link went down");
    struct control_target target = connector_target(&link->connector);
    bool local = wire_is_physical(wire_parse(link->connector.link));
    return link_monitor_check(&link->monitor, &target,
                              stream_set_progress(&pool->session->stream_set, link->wire), now,
                              local ? LINK_MONITOR_LOCAL_MS : STREAM_OVERLAY_SILENCE_MS) ||
           error_set(why, FAULT_UNREACHABLE, "it stopped carrying packets");
}

static void adjust_count(struct stream_pool *pool, struct pool_link *link, int64_t now)
{
    const struct job *job = pool->session->job;
    const struct msg_tally *tally = &job->tally;
    if (job->limit && !link->count.cores)
        return;
    struct control_target target = connector_target(&link->connector);
    struct pacer_view view = pacer_view(&target.address);
    /* While zstd is what holds the job back, the wire has room but more streams would not use it.
     */
    if (link_stats_has_spare_streams(link->stats))
        view.last_full = view.last_surely_full = now;
    struct stream_sample sample = {.now = now,
                                   .rtt_ms = link->connector.rtt_ms,
                                   .last_full = view.last_full,
                                   .last_surely_full = view.last_surely_full,
                                   .of_all_jobs = view.sockets,
                                   .progress = link->monitor.progress,
                                   .bytes_left = job->request.pipe ? UINT64_MAX
                                                 : tally->bytes > tally->bytes_done
                                                     ? tally->bytes - tally->bytes_done
                                                     : 0,
                                   .open = (unsigned)link->open};
    stream_count_update(&link->count, &sample);
}

/* Until the peer knows the session, one stream speaks alone. On a far wire the others connect
 * meanwhile. */
static size_t streams_wanted(const struct stream_pool *pool, const struct pool_link *link)
{
    const struct job *job = pool->session->job;
    const struct msg_tally *tally = &job->tally;
    uint64_t most = job->request.streams ? job->request.streams : link->count.streams;
    uint64_t share = (uint64_t)LIMIT_STREAMS * LIMIT_WIRES / pool->count;
    most = most < share ? most : share;
    uint64_t bytes = tally->bytes > tally->skipped_bytes ? tally->bytes - tally->skipped_bytes : 0;
    uint64_t files = tally->files > tally->skipped ? tally->files - tally->skipped : 0;
    uint64_t wanted = 1 + bytes / BYTES_A_STREAM, cores = link->count.cores;
    wanted = (cores && cores < wanted ? cores : wanted) + files / FILES_A_STREAM;
    if (!pool->welcomed && link != pool->links)
        return 0;
    bool several = pool->welcomed
                       ? link->proven
                       : link->connector.rtt_ms >= CONNECTOR_FAR_MS && !link->ahead_failed;
    return !several ? 1 : wanted < most ? wanted : most;
}

static void open_streams(struct stream_pool *pool, struct pool_link *link, int64_t now)
{
    struct msg_frame_job job_frame = job_frame_of(&pool->session->job->request, pool->session->id);
    job_frame.wire = link->wire;
    job_frame.terms = pool->session->terms;
    while (now >= link->dial_at && link->open + link->dialling < streams_wanted(pool, link)) {
        struct error error;
        bool ahead = !pool->welcomed && link->dialling;
        job_frame.joined = pool->welcomed || ahead;
        job_frame.stream = ++pool->numbers;
        struct stream_worker *worker = stream_worker_start(pool->session, &link->connector,
                                                           &job_frame, link->stats, ahead, &error);
        if (!worker) {
            log_debug("%s", error.text);
            link->dial_at = now + SHORT_LIFE_MS;
            return;
        }
        SLIST_INSERT_HEAD(&pool->workers, worker, link);
        link->dialling++;
    }
}

size_t stream_pool_poll(struct stream_pool *pool, int64_t now)
{
    const struct msg_tally *tally = &pool->session->job->tally;
    if (tally->bytes_done + tally->files_done != pool->advance)
        pool->short_lived = 0;
    pool->advance = tally->bytes_done + tally->files_done;
    count_streams(pool);
    reap(pool, now);
    count_streams(pool);
    if (pool->welcomed)
        let_proceed(pool);
    for (size_t i = pool->count; i--;) {
        struct error why;
        if (!is_alive(pool, &pool->links[i], now, &why))
            lose(pool, &pool->links[i], &why);
    }
    for (size_t i = 0; i < pool->count; i++) {
        struct pool_link *link = &pool->links[i];
        if (link->open && !link->proven) {
            struct connector connector = link->connector;
            link->proven = true;
            pool->opened(pool->context, &connector);
        }
    }
    size_t open = 0;
    for (size_t i = 0; i < pool->count && pool->standing == STANDING_JOINED; i++) {
        adjust_count(pool, &pool->links[i], now);
        open_streams(pool, &pool->links[i], now);
        open += pool->links[i].open;
    }
    return open;
}

bool stream_pool_is_open(struct stream_pool *pool)
{
    const struct stream_worker *worker;
    SLIST_FOREACH(worker, &pool->workers, link)
    {
        if (worker->state == STREAM_WORKER_OPEN && !worker->cancelled)
            return true;
    }
    return false;
}

void stream_pool_close(struct stream_pool *pool)
{
    while (pool->count)
        stream_pool_drop(pool, 0);
    for (struct stream_worker *worker = SLIST_FIRST(&pool->workers), *next; worker; worker = next) {
        next = SLIST_NEXT(worker, link);
        pool->welcomed =
            pool->welcomed || (worker->state != STREAM_WORKER_DIALLING && worker->proceed < 0);
        stream_worker_free(worker);
    }
    SLIST_INIT(&pool->workers);
}
