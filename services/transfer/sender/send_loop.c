#include "services/transfer/sender/send_loop.h"

#include <stdlib.h>

#include "lib/base/clock.h"
#include "lib/base/memory.h"
#include "services/transfer/job/job_events.h"
#include "services/transfer/sender/answers.h"
#include "services/transfer/sender/dispatch.h"
#include "services/transfer/sender/frame_builder.h"

#define BATCH 128
#define IDLE_MS 50

struct send_loop {
    struct sender *sender;
    struct stream *stream;
    struct sender_stream member;
    struct frame_builder builder;
    struct request batch[BATCH];
    size_t next, taken;
    struct inflight inflight;
    struct items pending; /* replied to, and waiting for an outcome */
    bool answered;        /* since the last take */
};

static struct answer answer_of(uint64_t verdict, uint64_t cause, const char *reason)
{
    return (struct answer){.verdict = verdict < VERDICTS ? verdict : VERDICT_FAILED,
                           .cause = cause < CAUSES ? cause : CAUSE_OTHER,
                           .reason = reason,
                           .now = clock_ms()};
}

static void settle(struct send_loop *loop, const struct request *request,
                   const struct answer *answer, size_t *counter)
{
    struct sender *sender = loop->sender;
    bool can_wait = request->step == STEP_WHOLE || request->step == STEP_END;
    pthread_mutex_lock(&sender->lock);
    (*counter)--;
    fair_share_note_answer(&sender->share, &loop->member.share, request->sent, answer->now);
    if (answer->verdict == VERDICT_PENDING && can_wait) {
        TAILQ_INSERT_TAIL(&loop->pending, request->item, link);
        sender->pending++;
    } else {
        dispatch_answer(sender, request, answer);
        loop->answered = true;
    }
    pthread_mutex_unlock(&sender->lock);
}

static bool on_reply(struct send_loop *loop, const struct msg_frame_reply *reply)
{
    struct request request;
    if (!inflight_pop(&loop->inflight, &request))
        return stream_out_of_turn(loop->stream);
    struct answer answer = answer_of(reply->verdict, reply->cause, reply->reason);
    answer.have = reply->have.items;
    answer.have_count = reply->have.count;
    answer.made = reply->made;
    answer.blocked = reply->blocked;
    answer.change = reply->change;
    answer.match = reply->match;
    answer.in_order = reply->in_order;
    answer.deltas = reply->deltas;
    answer.search_us = reply->search_us;
    answer.fast_wire = loop->stream->stats->fast && !loop->sender->job->limit;
    if (request.step == STEP_SURVEY && answer.verdict < VERDICT_FAILED)
        answer =
            answer_of(VERDICT_FATAL, CAUSE_PROTOCOL, "the peer answered a survey with no findings");
    settle(loop, &request, &answer, &loop->sender->asked);
    return true;
}

static bool on_findings(struct send_loop *loop, const struct msg_frame_findings *findings)
{
    struct sender *sender = loop->sender;
    struct request request;
    if (!inflight_pop(&loop->inflight, &request))
        return stream_out_of_turn(loop->stream);
    struct answer answer = answer_of(VERDICT_DONE, CAUSE_OTHER, "");
    pthread_mutex_lock(&sender->lock);
    if (request.step == STEP_SURVEY)
        question_answer(&sender->question, findings);
    else
        answer = answer_of(VERDICT_FATAL, CAUSE_PROTOCOL, "the peer sent findings unasked");
    pthread_mutex_unlock(&sender->lock);
    settle(loop, &request, &answer, &sender->asked);
    return true;
}

static bool on_outcome(struct send_loop *loop, const struct msg_frame_outcome *outcome)
{
    struct item *item = TAILQ_FIRST(&loop->pending);
    while (item && item->id != outcome->id)
        item = TAILQ_NEXT(item, link);
    if (!item)
        return stream_out_of_turn(loop->stream);
    TAILQ_REMOVE(&loop->pending, item, link);
    struct answer answer = answer_of(outcome->verdict, outcome->cause, outcome->reason);
    answer.outcome = true;
    settle(loop, &(struct request){.step = item->step, .item = item}, &answer,
           &loop->sender->pending);
    return true;
}

static bool read_answers(void *context)
{
    struct send_loop *loop = context;
    struct frame frame;
    int got;
    while ((got = stream_next(loop->stream, &frame)) > 0) {
        if (!(frame.type == FRAME_REPLY      ? on_reply(loop, &frame.as.reply)
              : frame.type == FRAME_OUTCOME  ? on_outcome(loop, &frame.as.outcome)
              : frame.type == FRAME_FINDINGS ? on_findings(loop, &frame.as.findings)
                                             : stream_out_of_turn(loop->stream)))
            return false;
    }
    return got == 0;
}

/* Answers can make new requests ready. This stream is blocked, so it wakes another for them. */
static bool read_while_blocked(void *context)
{
    struct send_loop *loop = context;
    bool ok = read_answers(loop);
    if (loop->answered) {
        pthread_mutex_lock(&loop->sender->lock);
        sender_wake(loop->sender);
        pthread_mutex_unlock(&loop->sender->lock);
    }
    return ok;
}

static void fill_tally(void *context, struct msg_tally *tally)
{
    struct send_loop *loop = context;
    sender_tally(loop->sender, tally);
}

static uint64_t data_size(const struct request *request)
{
    if (request->step == STEP_CHUNK)
        return chunks_data_size(request);
    return request->step == STEP_WHOLE && request->item->entry.type == ENTRY_FILE
               ? request->item->counted
               : 0;
}

/* Waits for --limit, and for the user to read the notes so far. */
static bool wait_for_turn(struct send_loop *loop, const struct request *request, uint64_t size)
{
    struct job *job = loop->sender->job;
    int64_t due =
        job->limit && size ? dispatch_reserve(loop->sender, stream_charge(loop->stream, size)) : 0;
    bool telling = request->step == STEP_NOTE;
    for (int64_t now; (now = clock_ns()) < due || (telling && job_events_is_backed_up(job));) {
        int64_t ms = now < due ? (due - now) / 1000000 + 1 : IDLE_MS;
        if (!read_while_blocked(loop) ||
            !stream_wait(loop->stream, true, ms < IDLE_MS ? (int)ms : IDLE_MS))
            return false;
        loop->stream->waits.limit += due ? (uint64_t)(clock_ns() - now) : 0;
    }
    return true;
}

static bool pace(void *context, uint64_t size)
{
    struct send_loop *loop = context;
    stream_tend(loop->stream);
    return stream_flush(loop->stream) &&
           wait_for_turn(loop, &(struct request){.step = STEP_CHUNK}, size);
}

/* A request is in flight only once its frame is whole: until then no reply can be meant for it, and
 * none can free what it is reading. */
static bool issue(struct send_loop *loop, struct request *request)
{
    uint64_t size = data_size(request);
    request->sent = 0;
    bool may_wait = loop->sender->job->limit || request->step == STEP_NOTE;
    if (may_wait && !wait_for_turn(loop, request, size))
        return false;
    int64_t started = clock_ns();
    enum verdict verdict = frame_builder_put(&loop->builder, request);
    loop->stream->waits.source += (uint64_t)(clock_ns() - started);
    if (loop->builder.broken)
        return false;
    if (verdict != VERDICT_PENDING) {
        const struct error *error = &loop->builder.reader.error;
        struct answer answer = answer_of(verdict, error->cause, verdict ? error->text : "");
        answer.local = true;
        settle(loop, request, &answer, &loop->sender->asked);
        return true;
    }
    if (request->step == STEP_CHUNK && request->kind == CHUNK_HOLE)
        size = 0;
    request->sent = size;
    loop->member.share.unanswered += size;
    inflight_begin(&loop->inflight, request, size ? started / 1000000 : 0);
    if (request->step == STEP_CHUNK && size && !frame_builder_send_data(&loop->builder, request))
        return false;
    inflight_written(&loop->inflight);
    return true;
}

static bool idle(struct send_loop *loop)
{
    uint64_t *counter = dispatch_idle_counter(loop->sender, &loop->stream->waits);
    int64_t started = clock_ns();
    loop->answered = false;
    stream_tend(loop->stream);
    /* A flush that blocks reads answers, and those may have brought work. */
    if (!stream_flush(loop->stream) ||
        (!loop->answered && !stream_wait(loop->stream, true, IDLE_MS)))
        return false;
    if (counter)
        *counter += (uint64_t)(clock_ns() - started);
    return true;
}

static bool work(struct send_loop *loop)
{
    if (!read_answers(loop))
        return false;
    bool spare = compression_is_spare(&loop->stream->compression);
    if (!spare && !read_turn_take(&loop->sender->turn, &loop->builder))
        return stream_wait(loop->stream, true, 0);
    size_t room = spare ? 0 : INFLIGHT_MAX - loop->inflight.count;
    loop->answered = false;
    loop->next = 0;
    loop->taken =
        dispatch_take(loop->sender, &loop->member, loop->batch, room < BATCH ? room : BATCH);
    if (!loop->taken) {
        read_turn_end(&loop->sender->turn, &loop->builder);
        return idle(loop);
    }
    /* The batch may hold a dead stream's requests. The peer must get the RETIRE frame for that
     * stream before it sees them again. */
    stream_tend(loop->stream);
    for (; loop->next < loop->taken; loop->next++) {
        if (!issue(loop, &loop->batch[loop->next]))
            return false;
    }
    read_turn_end(&loop->sender->turn, &loop->builder);
    return stream_flush(loop->stream);
}

static void put_all_back(struct send_loop *loop)
{
    struct sender *sender = loop->sender;
    pthread_mutex_lock(&sender->lock);
    sender->asked -= loop->inflight.count + loop->taken - loop->next;
    for (struct item *item; (item = TAILQ_FIRST(&loop->pending)); sender->pending--) {
        TAILQ_REMOVE(&loop->pending, item, link);
        answers_put_back(&sender->scheduler, &(struct request){.step = item->step, .item = item});
    }
    for (struct request request; inflight_pop(&loop->inflight, &request);)
        answers_put_back(&sender->scheduler, &request);
    for (; loop->next < loop->taken; loop->next++)
        answers_put_back(&sender->scheduler, &loop->batch[loop->next]);
    pthread_mutex_unlock(&sender->lock);
}

void send_loop_run(struct sender *sender, struct stream *stream)
{
    struct send_loop *loop = memory_zeroed(sizeof *loop);
    inflight_init(&loop->inflight);
    loop->member.inflight = &loop->inflight;
    loop->sender = sender;
    loop->stream = loop->member.stream = stream;
    loop->builder = (struct frame_builder){.sender = sender, .stream = stream, .pace = pace};
    reader_init(&loop->builder.reader, sender->job);
    loop->builder.reader.turn = &sender->turn;
    TAILQ_INIT(&loop->pending);
    stream->owner = loop;
    stream->while_blocked = read_while_blocked;
    stream->fill_tally = fill_tally;
    dispatch_join(sender, &loop->member);
    while (work(loop))
        continue;
    /* First, so that the stream that takes these requests has the RETIRE frame to send before them.
     */
    stream_set_retire_one(stream->stream_set, stream->number);
    read_turn_end(&sender->turn, &loop->builder);
    put_all_back(loop);
    dispatch_leave(sender, &loop->member);
    reader_free(&loop->builder.reader);
    inflight_free(&loop->inflight);
    free(loop);
}
