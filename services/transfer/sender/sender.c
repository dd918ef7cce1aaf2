#include "services/transfer/sender/sender.h"

#include <stdlib.h>
#include <unistd.h>

#include "lib/clock.h"
#include "lib/memory.h"
#include "lib/os/disk.h"
#include "lib/os/process.h"
#include "lib/thread.h"
#include "services/transfer/receipt.h"
#include "services/transfer/sender/feeder.h"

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
    if (!item->memory)
        receipt_add(context, item->origin, item->entry.path, item->source);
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
                                 .dry_run = request->dry_run,
                                 .deliver = sender_deliver,
                                 .context = sender};
    sender->patience = STRAGGLER_MS;
    pthread_mutex_init(&sender->lock, NULL);
    thread_cond_init(&sender->room);
    ledger_init(&sender->ledger,
                &(struct ledger_options){.overwrite = request->overwrite,
                                         .dry_run = request->dry_run,
                                         .to_pipe = request->pipe && job->accepted,
                                         .chunk_size = chunk_size(request->limit),
                                         .patience_ms = job_retry_ms(job) + 5000,
                                         .extent = disk_extent,
                                         .close = close,
                                         .arrived = job->receipt ? on_arrived : NULL,
                                         .context = job->receipt});
    if (thread_start(&sender->feeder, "feeder", feeder_run, sender, error))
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
    pthread_join(sender->feeder, NULL);
    ledger_free(&sender->ledger);
    arena_free(&sender->walk.families);
    free(sender->memory);
    free(sender);
}

bool sender_poll(struct sender *sender, struct msg_tally *tally, struct error *error)
{
    pthread_mutex_lock(&sender->lock);
    *tally = sender->ledger.tally;
    bool over = sender->ledger.finished || sender->ledger.fatal.fault;
    if (over)
        *error = sender->ledger.fatal;
    pthread_mutex_unlock(&sender->lock);
    return over;
}

void sender_tally(struct sender *sender, struct msg_tally *tally)
{
    pthread_mutex_lock(&sender->lock);
    *tally = sender->ledger.tally;
    pthread_mutex_unlock(&sender->lock);
}

bool sender_is_finishing(struct sender *sender)
{
    pthread_mutex_lock(&sender->lock);
    bool finishing = sender->ledger.finishing;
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
            process_bell_ring(seat->stream->bell);
            return;
        }
    }
}

void sender_stir(struct sender *sender)
{
    wake_one(sender);
    if (sender->ledger.fatal.fault)
        job_ring(sender->job);
}

bool sender_deliver(void *context, struct items *items)
{
    struct sender *sender = context;
    pthread_mutex_lock(&sender->lock);
    for (struct item *item; (item = TAILQ_FIRST(items));) {
        TAILQ_REMOVE(items, item, link);
        ledger_add(&sender->ledger, item);
    }
    sender_stir(sender);
    while (ledger_is_full(&sender->ledger) && !sender->stopping)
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
        int64_t oldest = seat->flights->oldest;
        uint64_t wire = seat->stream->wire;
        if (wire != idle->stream->wire && oldest && now - oldest > sender->patience &&
            !seat->stream->cancelled) {
            sender->benched[wire] = now + BENCH_MS;
            /* If it is the far disk that is slow, moving work about must not go on for ever. */
            sender->patience += STARVED_MS;
            roster_retire_wire(seat->stream->roster, wire);
        }
    }
}

static uint64_t weight(const struct request *request)
{
    if (request->step == STEP_CHUNK)
        return request->kind == CHUNK_HOLE ? 0 : request->size;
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
    while (able && count < most && bytes < sender->ledger.chunks.size &&
           ledger_take(&sender->ledger, now, &out[count]))
        bytes += weight(&out[count++]);
    sender->asked += count;
    seat->idle = able && !count;
    if (count || seat->flights->oldest || !able || !seat->idle_since)
        seat->idle_since = now;
    else if (now - seat->idle_since >= STARVED_MS)
        relieve_stragglers(sender, seat, now);
    if (count == most || !able || bytes >= sender->ledger.chunks.size)
        wake_one(sender);
    pthread_mutex_unlock(&sender->lock);
    return count;
}

void sender_answer(struct sender *sender, const struct request *request,
                   const struct answer *answer)
{
    struct ledger *ledger = &sender->ledger;
    bool piped = request->item == sender->pipe;
    uint64_t settled = ledger->tally.files_done;
    ledger_answer(ledger, request, answer);
    if (piped && ledger->tally.files_done != settled)
        sender->pipe = NULL;
    /* The walk goes on in long runs, not an item at a time. */
    if (piped ||
        (ledger->count <= LEDGER_ITEMS_MAX * 3 / 4 && ledger->cost <= LEDGER_BYTES_MAX * 3 / 4))
        pthread_cond_signal(&sender->room);
    if (ledger->finished || ledger->fatal.fault)
        job_ring(sender->job);
}

int64_t sender_book(struct sender *sender, uint64_t size)
{
    int64_t now = clock_ns(), slack = 1000000000 / CHUNKS_A_SECOND;
    pthread_mutex_lock(&sender->lock);
    if (sender->pace < now - slack)
        sender->pace = now - slack;
    sender->pace += (int64_t)(size * 1000000000 / sender->job->request.limit);
    int64_t due = sender->pace;
    pthread_mutex_unlock(&sender->lock);
    return due;
}

uint64_t *sender_blame(struct sender *sender, struct msg_waits *waits)
{
    pthread_mutex_lock(&sender->lock);
    bool feeding = !sender->ledger.tally.counted && !ledger_is_full(&sender->ledger);
    uint64_t *counter = feeding && !sender->pipe ? &waits->source : NULL;
    if (sender->pace > clock_ns())
        counter = &waits->limit;
    else if (!counter && !sender->asked)
        counter = sender->pending ? &waits->destination : &waits->source;
    pthread_mutex_unlock(&sender->lock);
    return counter;
}
