#include "services/transfer/sender/lane.h"

#include <stdlib.h>

#include "lib/clock.h"
#include "lib/memory.h"
#include "services/transfer/sender/composer.h"

#define BATCH 128
#define IDLE_MS 50

struct lane {
    struct sender *sender;
    struct stream *stream;
    struct seat seat;
    struct composer composer;
    struct request batch[BATCH];
    size_t next, taken;
    struct flights flights;
    struct items pending; /* replied to, and waiting for an outcome */
    bool answered;        /* since the last take */
};

static struct answer answer_of(uint64_t verdict, const char *reason)
{
    return (struct answer){.verdict = verdict <= VERDICT_FATAL ? verdict : VERDICT_FAILED,
                           .reason = reason,
                           .now = clock_ms()};
}

static void settle(struct lane *lane, const struct request *request, const struct answer *answer,
                   size_t *counter)
{
    struct sender *sender = lane->sender;
    bool can_wait = request->step == STEP_WHOLE || request->step == STEP_END;
    pthread_mutex_lock(&sender->lock);
    (*counter)--;
    if (answer->verdict == VERDICT_PENDING && can_wait) {
        TAILQ_INSERT_TAIL(&lane->pending, request->item, link);
        sender->pending++;
    } else {
        sender_answer(sender, request, answer);
        lane->answered = true;
    }
    pthread_mutex_unlock(&sender->lock);
}

static bool on_reply(struct lane *lane, const struct msg_frame_reply *reply)
{
    struct request request;
    if (!flights_land(&lane->flights, &request))
        return stream_out_of_turn(lane->stream);
    struct answer answer = answer_of(reply->verdict, reply->reason);
    answer.have = reply->have.items;
    answer.have_count = reply->have.count;
    answer.made = reply->made;
    settle(lane, &request, &answer, &lane->sender->asked);
    return true;
}

static bool on_outcome(struct lane *lane, const struct msg_frame_outcome *outcome)
{
    struct item *item = TAILQ_FIRST(&lane->pending);
    while (item && item->id != outcome->id)
        item = TAILQ_NEXT(item, link);
    if (!item)
        return stream_out_of_turn(lane->stream);
    TAILQ_REMOVE(&lane->pending, item, link);
    struct answer answer = answer_of(outcome->verdict, outcome->reason);
    settle(lane, &(struct request){.step = item->step, .item = item}, &answer,
           &lane->sender->pending);
    return true;
}

static bool read_answers(void *context)
{
    struct lane *lane = context;
    struct frame frame;
    int got;
    while ((got = stream_next(lane->stream, &frame)) > 0) {
        if (!(frame.type == FRAME_REPLY     ? on_reply(lane, &frame.as.reply)
              : frame.type == FRAME_OUTCOME ? on_outcome(lane, &frame.as.outcome)
                                            : stream_out_of_turn(lane->stream)))
            return false;
    }
    return got == 0;
}

/* This stream cannot take up the work that the answers bring, so another should. */
static bool read_while_blocked(void *context)
{
    struct lane *lane = context;
    bool ok = read_answers(lane);
    if (lane->answered) {
        pthread_mutex_lock(&lane->sender->lock);
        sender_stir(lane->sender);
        pthread_mutex_unlock(&lane->sender->lock);
    }
    return ok;
}

static void fill_tally(void *context, struct msg_tally *tally)
{
    struct lane *lane = context;
    sender_tally(lane->sender, tally);
}

static uint64_t data_size(const struct request *request)
{
    if (request->step == STEP_CHUNK)
        return request->kind == CHUNK_DATA ? request->size : 0;
    return request->step == STEP_WHOLE && request->item->entry.type == ENTRY_FILE
               ? request->item->counted
               : 0;
}

/* Waits for --limit, and for the user to read the notes so far. */
static bool hold_back(struct lane *lane, const struct request *request, uint64_t size)
{
    struct job *job = lane->sender->job;
    int64_t due = job->request.limit && size ? sender_book(lane->sender, size) : 0;
    bool telling = request->step == STEP_NOTE;
    for (int64_t now; (now = clock_ns()) < due || (telling && news_is_backed_up(job));) {
        int64_t ms = now < due ? (due - now) / 1000000 + 1 : IDLE_MS;
        if (!read_while_blocked(lane) ||
            !stream_wait(lane->stream, true, ms < IDLE_MS ? (int)ms : IDLE_MS))
            return false;
        lane->stream->waits.limit += due ? (uint64_t)(clock_ns() - now) : 0;
    }
    return true;
}

/* A request is in flight only once its frame is whole: until then no reply can be meant for it, and
 * none can free what it is reading. */
static bool issue(struct lane *lane, struct request *request)
{
    uint64_t size = data_size(request);
    bool may_wait = lane->sender->job->request.limit || request->step == STEP_NOTE;
    if (may_wait && !hold_back(lane, request, size))
        return false;
    int64_t started = clock_ns();
    enum verdict verdict = composer_put(&lane->composer, request);
    lane->stream->waits.source += (uint64_t)(clock_ns() - started);
    if (verdict != VERDICT_PENDING) {
        struct answer answer = answer_of(verdict, verdict ? lane->composer.source.error.text : "");
        settle(lane, request, &answer, &lane->sender->asked);
        return true;
    }
    flights_board(&lane->flights, request, size ? started / 1000000 : 0);
    if (request->step == STEP_CHUNK && size && !composer_send_data(&lane->composer, request))
        return false;
    flights_launch(&lane->flights);
    return true;
}

static bool idle(struct lane *lane)
{
    uint64_t *counter = sender_blame(lane->sender, &lane->stream->waits);
    int64_t started = clock_ns();
    lane->answered = false;
    stream_tend(lane->stream);
    /* A flush that blocks reads answers, and those may have brought work. */
    if (!stream_flush(lane->stream) ||
        (!lane->answered && !stream_wait(lane->stream, true, IDLE_MS)))
        return false;
    if (counter)
        *counter += (uint64_t)(clock_ns() - started);
    return true;
}

static bool work(struct lane *lane)
{
    if (!read_answers(lane))
        return false;
    size_t room = FLIGHTS_MAX - lane->flights.count;
    lane->answered = false;
    lane->next = 0;
    lane->taken = sender_take(lane->sender, &lane->seat, lane->batch, room < BATCH ? room : BATCH);
    if (!lane->taken)
        return idle(lane);
    /* After the take: a dead stream's work must follow the news of its death. */
    stream_tend(lane->stream);
    for (; lane->next < lane->taken; lane->next++) {
        if (!issue(lane, &lane->batch[lane->next]))
            return false;
    }
    return stream_flush(lane->stream);
}

static void put_all_back(struct lane *lane)
{
    struct sender *sender = lane->sender;
    pthread_mutex_lock(&sender->lock);
    sender->asked -= lane->flights.count + lane->taken - lane->next;
    for (struct item *item; (item = TAILQ_FIRST(&lane->pending)); sender->pending--) {
        TAILQ_REMOVE(&lane->pending, item, link);
        ledger_put_back(&sender->ledger, &(struct request){.step = item->step, .item = item});
    }
    for (struct request request; flights_land(&lane->flights, &request);)
        ledger_put_back(&sender->ledger, &request);
    for (; lane->next < lane->taken; lane->next++)
        ledger_put_back(&sender->ledger, &lane->batch[lane->next]);
    pthread_mutex_unlock(&sender->lock);
}

void lane_run(struct sender *sender, struct stream *stream)
{
    struct lane *lane = memory_zeroed(sizeof *lane);
    flights_init(&lane->flights);
    lane->seat.flights = &lane->flights;
    lane->sender = sender;
    lane->stream = lane->seat.stream = stream;
    lane->composer = (struct composer){.sender = sender, .stream = stream};
    source_init(&lane->composer.source);
    TAILQ_INIT(&lane->pending);
    stream->owner = lane;
    stream->while_blocked = read_while_blocked;
    stream->fill_tally = fill_tally;
    sender_seat(sender, &lane->seat);
    while (work(lane))
        continue;
    /* First, so that whichever stream takes this one's work has the news to send before it. */
    roster_retire_one(stream->roster, stream->number);
    put_all_back(lane);
    sender_unseat(sender, &lane->seat);
    source_free(&lane->composer.source);
    flights_free(&lane->flights);
    free(lane);
}
