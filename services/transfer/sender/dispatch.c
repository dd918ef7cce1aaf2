#include "services/transfer/sender/dispatch.h"

#include "lib/base/clock.h"
#include "services/transfer/sender/answers.h"

/* With --bond, a wire whose data has been out this long while another has nothing to do loses its
 * streams, so that the other finishes the work. It then gets no work for SUSPEND_MS. */
#define SLOW_WIRE_MS 150
#define IDLE_MS 50
#define SUSPEND_MS 3000

static bool is_suspended(const struct sender *sender, const struct sender_stream *member,
                         int64_t now)
{
    if (sender->suspended[member->stream->wire] <= now)
        return false;
    const struct sender_stream *other;
    LIST_FOREACH (other, &sender->streams, link) {
        if (sender->suspended[other->stream->wire] <= now && !other->stream->cancelled)
            return true;
    }
    return false;
}

void dispatch_join(struct sender *sender, struct sender_stream *member)
{
    pthread_mutex_lock(&sender->lock);
    LIST_INSERT_HEAD(&sender->streams, member, link);
    fair_share_join(&sender->share);
    pthread_mutex_unlock(&sender->lock);
}

void dispatch_leave(struct sender *sender, struct sender_stream *member)
{
    pthread_mutex_lock(&sender->lock);
    LIST_REMOVE(member, link);
    fair_share_leave(&sender->share, &member->share, clock_ms());
    sender_wake(sender);
    pthread_mutex_unlock(&sender->lock);
}

static void suspend_slow_wires(struct sender *sender, const struct sender_stream *idle, int64_t now)
{
    const struct sender_stream *member;
    LIST_FOREACH (member, &sender->streams, link) {
        int64_t oldest = member->inflight->oldest;
        uint64_t wire = member->stream->wire;
        if (wire != idle->stream->wire && oldest &&
            now - oldest > SLOW_WIRE_MS + sender->patience && !member->stream->cancelled) {
            sender->suspended[wire] = now + SUSPEND_MS;
            /* If it is the far disk that is slow, moving work about must not go on for ever. */
            sender->patience += IDLE_MS;
            stream_set_retire_wire(member->stream->stream_set, wire);
        }
    }
}

static uint64_t weight(const struct request *request)
{
    if (request->step == STEP_CHUNK)
        return chunks_weight(request);
    if (request->step == STEP_REREAD)
        return LIMIT_CHUNK;
    bool reads = request->step == STEP_WHOLE || request->step == STEP_COMPARE;
    return reads ? request->item->counted : 0;
}

size_t dispatch_take(struct sender *sender, struct sender_stream *member, struct request *out,
                     size_t most)
{
    int64_t now = clock_ms();
    size_t count = 0;
    uint64_t bytes = 0;
    pthread_mutex_lock(&sender->lock);
    bool able = most && !is_suspended(sender, member, now);
    const struct msg_tally *tally = &sender->scheduler.tally;
    uint64_t left = tally->counted && !sender->pipe ? tally->bytes - tally->bytes_done : UINT64_MAX;
    uint64_t room = fair_share_chunk(&sender->share, &member->share, left, now);
    uint64_t batch =
        room && room < sender->scheduler.chunks.size ? room : sender->scheduler.chunks.size;
    sender->scheduler.chunks.room = room;
    while (able && count < most && bytes < batch &&
           scheduler_take(&sender->scheduler, now, &out[count]))
        bytes += weight(&out[count++]);
    sender->asked += count;
    able = able && (room || count);
    member->idle = able && !count;
    if (count || member->inflight->oldest || !able || !member->idle_since)
        member->idle_since = now;
    else if (now - member->idle_since >= IDLE_MS)
        suspend_slow_wires(sender, member, now);
    if (count == most || !able || bytes >= batch)
        sender_wake_stream(sender);
    pthread_mutex_unlock(&sender->lock);
    return count;
}

void dispatch_answer(struct sender *sender, const struct request *request,
                     const struct answer *answer)
{
    struct scheduler *scheduler = &sender->scheduler;
    bool piped = request->item == sender->pipe;
    uint64_t settled = scheduler->tally.files_done;
    answers_take(scheduler, request, answer);
    question_note_progress(&sender->question);
    if (piped && scheduler->tally.files_done != settled)
        sender->pipe = NULL;
    /* The walk goes on in long runs, not an item at a time. */
    if (piped || (scheduler->count <= SCHEDULER_ITEMS_MAX * 3 / 4 &&
                  scheduler->cost <= SCHEDULER_BYTES_MAX * 3 / 4))
        pthread_cond_signal(&sender->room);
    if (scheduler->finished || scheduler->fatal.fault)
        job_wake(sender->job);
}

void dispatch_warn(struct sender *sender, const struct item *item, const char *reason)
{
    pthread_mutex_lock(&sender->lock);
    scheduler_warn(&sender->scheduler, item, reason);
    pthread_mutex_unlock(&sender->lock);
}

int64_t dispatch_reserve(struct sender *sender, int64_t size)
{
    int64_t now = clock_ns(), slack = 1000000000 / SENDER_CHUNKS_A_SECOND;
    pthread_mutex_lock(&sender->lock);
    if (sender->pace < now - slack)
        sender->pace = now - slack;
    int64_t limit = (int64_t)sender->job->limit;
    sender->pace += limit ? size * 1000000000 / limit : 0;
    int64_t due = sender->pace;
    pthread_mutex_unlock(&sender->lock);
    return due;
}

uint64_t *dispatch_idle_counter(struct sender *sender, struct msg_waits *waits)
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
