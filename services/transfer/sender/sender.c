#include "services/transfer/sender/sender.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/memory.h"
#include "lib/os/process.h"
#include "lib/os/thread.h"
#include "services/transfer/manifest/manifest.h"
#include "services/transfer/sender/producer.h"
#include "services/transfer/sender/source.h"

/* With --bond, a wire whose data has been out this long while another has nothing to do loses its
 * streams, so that the other finishes the work. It then sits out for a while. */
#define STRAGGLER_MS 150
#define STARVED_MS 50
#define BENCH_MS 3000
#define CHUNK_MIN 4096
#define CHUNKS_A_SECOND 32

static uint64_t chunk_size(uint64_t limit)
{
    uint64_t size = LIMIT_CHUNK;
    while (limit && size > CHUNK_MIN && size > limit / CHUNKS_A_SECOND)
        size /= 2;
    return size;
}

static void on_arrived(void *context, const struct item *item)
{
    const struct sender *sender = context;
    if (!item->memory)
        manifest_add_sent(sender->job->manifest, item->entry.path, item->hash);
}

/* The command of a `get` is at the other end, and hears only notes. */
static void on_waiting(void *context, const struct item *item, const char *reason)
{
    struct sender *sender = context;
    char text[ERROR_TEXT_MAX];
    if (item)
        snprintf(text, sizeof text, "%.300s: %.700s", item->entry.path, reason);
    job_set_blocked(sender->job, item ? text : NULL);
    if (item && sender->job->accepted) {
        snprintf(text, sizeof text, "waiting: %.700s", reason);
        scheduler_warn(&sender->scheduler, item, text);
    }
}

/* A small share of the process's descriptors: its streams and other jobs need them too. */
static size_t open_max(void)
{
    struct rlimit limit;
    rlim_t share = getrlimit(RLIMIT_NOFILE, &limit) == 0 ? limit.rlim_cur / 16 + 1 : 1;
    return share < LIMIT_SLOTS ? share : LIMIT_SLOTS;
}

struct sender *sender_new(struct job *job, const struct origin *origins, size_t count,
                          struct error *error)
{
    const struct msg_job_request *request = &job->request;
    struct sender *sender = memory_zeroed(sizeof *sender);
    sender->job = job;
    sender->walk = (struct walk){.origins = origins,
                                 .origin_count = count,
                                 .exclude = request->exclude,
                                 .cwd = request->cwd,
                                 .remote = request->remote,
                                 .deliver = sender_deliver,
                                 .context = sender};
    sender->patience = STRAGGLER_MS;
    pthread_mutex_init(&sender->lock, NULL);
    thread_cond_init(&sender->room);
    scheduler_init(&sender->scheduler,
                   &(struct scheduler_options){.overwrite = request->overwrite,
                                               .dry_run = request->dry_run,
                                               .by_content = job->manifest != NULL,
                                               .open_max = open_max(),
                                               .to_pipe = request->pipe && job->accepted,
                                               .chunk_size = chunk_size(request->limit),
                                               .patience_ms = job_retry_ms(job) + 5000,
                                               .extent = source_extent,
                                               .close = close,
                                               .arrived = on_arrived,
                                               .waiting = on_waiting,
                                               .context = sender,
                                               .peer = job->accepted ? NULL : request->peer});
    if (thread_start(&sender->producer, "producer", producer_run, sender, error))
        return sender;
    free(sender);
    return NULL;
}

void sender_free(struct sender *sender)
{
    pthread_mutex_lock(&sender->lock);
    sender->stopping = true;
    pthread_cond_broadcast(&sender->room);
    pthread_mutex_unlock(&sender->lock);
    pthread_join(sender->producer, NULL);
    if (sender->scheduler.waiter)
        job_set_blocked(sender->job, NULL);
    scheduler_free(&sender->scheduler);
    arena_free(&sender->walk.families);
    free(sender->memory);
    free(sender);
}

bool sender_poll(struct sender *sender, struct msg_tally *tally, struct error *error)
{
    pthread_mutex_lock(&sender->lock);
    *tally = sender->scheduler.tally;
    bool over = sender->scheduler.finished || sender->scheduler.fatal.fault;
    if (over)
        *error = sender->scheduler.fatal;
    pthread_mutex_unlock(&sender->lock);
    return over;
}

void sender_tally(struct sender *sender, struct msg_tally *tally)
{
    pthread_mutex_lock(&sender->lock);
    *tally = sender->scheduler.tally;
    pthread_mutex_unlock(&sender->lock);
}

bool sender_is_finishing(struct sender *sender)
{
    pthread_mutex_lock(&sender->lock);
    bool finishing = sender->scheduler.finishing;
    pthread_mutex_unlock(&sender->lock);
    return finishing;
}

static bool is_benched(const struct sender *sender, const struct seat *seat, int64_t now)
{
    if (sender->benched[seat->stream->wire] <= now)
        return false;
    const struct seat *other;
    LIST_FOREACH (other, &sender->seats, link) {
        if (sender->benched[other->stream->wire] <= now && !other->stream->cancelled)
            return true;
    }
    return false;
}

/* One is enough: a stream that fills its batch wakes the next. */
static void wake_one(struct sender *sender)
{
    struct seat *seat;
    LIST_FOREACH (seat, &sender->seats, link) {
        if (seat->idle) {
            seat->idle = false;
            wakeup_signal(seat->stream->wakeup);
            return;
        }
    }
}

void sender_stir(struct sender *sender)
{
    wake_one(sender);
    if (sender->scheduler.fatal.fault)
        job_ring(sender->job);
}

bool sender_deliver(void *context, struct items *items)
{
    struct sender *sender = context;
    pthread_mutex_lock(&sender->lock);
    for (struct item *item; (item = TAILQ_FIRST(items));) {
        TAILQ_REMOVE(items, item, link);
        scheduler_add(&sender->scheduler, item);
    }
    sender_stir(sender);
    while (scheduler_is_full(&sender->scheduler) && !sender->stopping)
        pthread_cond_wait(&sender->room, &sender->lock);
    bool go_on = !sender->stopping;
    pthread_mutex_unlock(&sender->lock);
    return go_on;
}

void sender_seat(struct sender *sender, struct seat *seat)
{
    pthread_mutex_lock(&sender->lock);
    LIST_INSERT_HEAD(&sender->seats, seat, link);
    pthread_mutex_unlock(&sender->lock);
}

void sender_unseat(struct sender *sender, struct seat *seat)
{
    pthread_mutex_lock(&sender->lock);
    LIST_REMOVE(seat, link);
    sender_stir(sender);
    pthread_mutex_unlock(&sender->lock);
}

static void relieve_stragglers(struct sender *sender, const struct seat *idle, int64_t now)
{
    const struct seat *seat;
    LIST_FOREACH (seat, &sender->seats, link) {
        int64_t oldest = seat->inflight->oldest;
        uint64_t wire = seat->stream->wire;
        if (wire != idle->stream->wire && oldest && now - oldest > sender->patience &&
            !seat->stream->cancelled) {
            sender->benched[wire] = now + BENCH_MS;
            /* If it is the far disk that is slow, moving work about must not go on for ever. */
            sender->patience += STARVED_MS;
            stream_set_retire_wire(seat->stream->stream_set, wire);
        }
    }
}

static uint64_t weight(const struct request *request)
{
    if (request->step == STEP_CHUNK)
        return request->kind == CHUNK_HOLE ? 0 : request->size;
    if (request->step == STEP_REREAD)
        return LIMIT_CHUNK;
    bool reads = request->step == STEP_WHOLE || request->step == STEP_COMPARE;
    return reads ? request->item->counted : 0;
}

size_t sender_take(struct sender *sender, struct seat *seat, struct request *out, size_t most)
{
    int64_t now = clock_ms();
    size_t count = 0;
    uint64_t bytes = 0;
    pthread_mutex_lock(&sender->lock);
    bool able = most && !is_benched(sender, seat, now);
    while (able && count < most && bytes < sender->scheduler.chunks.size &&
           scheduler_take(&sender->scheduler, now, &out[count]))
        bytes += weight(&out[count++]);
    sender->asked += count;
    seat->idle = able && !count;
    if (count || seat->inflight->oldest || !able || !seat->idle_since)
        seat->idle_since = now;
    else if (now - seat->idle_since >= STARVED_MS)
        relieve_stragglers(sender, seat, now);
    if (count == most || !able || bytes >= sender->scheduler.chunks.size)
        wake_one(sender);
    pthread_mutex_unlock(&sender->lock);
    return count;
}

void sender_answer(struct sender *sender, const struct request *request,
                   const struct answer *answer)
{
    struct scheduler *scheduler = &sender->scheduler;
    bool piped = request->item == sender->pipe;
    uint64_t settled = scheduler->tally.files_done;
    scheduler_answer(scheduler, request, answer);
    if (piped && scheduler->tally.files_done != settled)
        sender->pipe = NULL;
    /* The walk goes on in long runs, not an item at a time. */
    if (piped || (scheduler->count <= SCHEDULER_ITEMS_MAX * 3 / 4 &&
                  scheduler->cost <= SCHEDULER_BYTES_MAX * 3 / 4))
        pthread_cond_signal(&sender->room);
    if (scheduler->finished || scheduler->fatal.fault)
        job_ring(sender->job);
}

void sender_warn(struct sender *sender, const struct item *item, const char *reason)
{
    pthread_mutex_lock(&sender->lock);
    scheduler_warn(&sender->scheduler, item, reason);
    pthread_mutex_unlock(&sender->lock);
}

int64_t sender_book(struct sender *sender, int64_t size)
{
    int64_t now = clock_ns(), slack = 1000000000 / CHUNKS_A_SECOND;
    pthread_mutex_lock(&sender->lock);
    if (sender->pace < now - slack)
        sender->pace = now - slack;
    sender->pace += size * 1000000000 / (int64_t)sender->job->request.limit;
    int64_t due = sender->pace;
    pthread_mutex_unlock(&sender->lock);
    return due;
}

uint64_t *sender_blame(struct sender *sender, struct msg_waits *waits)
{
    pthread_mutex_lock(&sender->lock);
    bool feeding = !sender->scheduler.tally.counted && !scheduler_is_full(&sender->scheduler);
    uint64_t *counter = feeding && !sender->pipe ? &waits->source : NULL;
    if (sender->pace > clock_ns())
        counter = &waits->limit;
    else if (!counter && !sender->asked)
        counter = sender->pending ? &waits->destination : &waits->source;
    pthread_mutex_unlock(&sender->lock);
    return counter;
}
