#include "services/transfer/client/relay.h"

#include <stdlib.h>
#include <string.h>

#include "lib/base/clock.h"
#include "lib/base/memory.h"
#include "lib/os/wakeup.h"
#include "proto/features.h"
#include "proto/survey.h"
#include "services/transfer/disk/asked.h"
#include "services/transfer/job/job_events.h"

#define QUEUE_BYTES ((size_t)1 << 20) /* past which one end of a pair reads no more */
#define ALONE_MS 1000 /* after which a stream of the source with no partner gives its work back */
#define WAIT_MS 50

/* One stream of each session. Under the relay's lock. */
struct pair {
    LIST_ENTRY(pair) link;
    struct stream *streams[RELAY_ENDS]; /* NULL before one has come, and after it has left */
    struct buffer queues[RELAY_ENDS];   /* whole frames, for each to send */
    bool broken;                        /* one has left */
    bool finishing;                     /* the next reply answers the job's last request */
};

struct side {
    struct session session; /* first, so that it leads to the side */
    struct relay *relay;
    enum relay_end end;
    bool greeted;           /* under the relay's lock, with the next */
    struct msg_terms terms; /* the peer's, as far as this node can pass them on */
};

struct relay {
    struct side sides[RELAY_ENDS];
    struct job *job;
    const char *asked; /* as asked_names gives them */
    atomic_bool paired, finishing, finished;

    pthread_mutex_t lock; /* taken before a stream set's; guards the rest */
    LIST_HEAD(, pair) pairs;
    uint64_t provisional; /* the destination's streams up to this one lack the source's terms */
    uint64_t retirements; /* the source's `changes` that have been passed on */
    struct msg_tally tally;
    struct arena arena;
};

/* What one stream's thread has. */
struct worker {
    struct relay *relay;
    struct pair *pair;
    struct stream *stream;
    enum relay_end end, other;
    struct buffer frames; /* read, and not yet queued */
};

static void take_terms(struct session *session, const struct msg_terms *theirs)
{
    struct side *side = (struct side *)session;
    struct relay *relay = side->relay;
    pthread_mutex_lock(&relay->lock);
    if (!side->greeted) {
        struct msg_terms known;
        features_offer(features_of(theirs), &known, &relay->arena);
        schema_copy(schema_terms(), &side->terms, theirs, &relay->arena);
        side->terms.features = known.needs;
        side->terms.direct = false;
    }
    side->greeted = true;
    pthread_mutex_unlock(&relay->lock);
}

static void take_tally(void *context, const struct msg_tally *tally)
{
    struct relay *relay = ((struct worker *)context)->relay;
    pthread_mutex_lock(&relay->lock);
    /* Pulses on different streams may overtake each other. */
    if (!relay->finishing && tally->files >= relay->tally.files &&
        tally->files_done >= relay->tally.files_done)
        relay->tally = *tally;
    pthread_mutex_unlock(&relay->lock);
}

static void fill_tally(void *context, struct msg_tally *tally)
{
    struct relay *relay = ((struct worker *)context)->relay;
    pthread_mutex_lock(&relay->lock);
    *tally = relay->tally;
    pthread_mutex_unlock(&relay->lock);
}

static bool check_listed(const struct relay *relay, struct survey_path *last, uint64_t shared,
                         const char *rest, struct error *error)
{
    if (!survey_path_take(last, shared, rest))
        return error_fail(error, CAUSE_PROTOCOL, "it sent a damaged list of paths");
    return asked_allows(relay->asked, last->text, error);
}

static bool check_survey(const struct relay *relay, const struct msg_frame_survey *survey,
                         struct error *error)
{
    struct survey_path digest = {0}, name = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < survey->digests.count; i++)
        ok = check_listed(relay, &digest, survey->digests.items[i].shared,
                          survey->digests.items[i].rest, error);
    for (size_t i = 0; ok && i < survey->names.count; i++)
        ok = check_listed(relay, &name, survey->names.items[i].shared, survey->names.items[i].rest,
                          error);
    return ok;
}

static bool check_entry(const struct relay *relay, const struct msg_entry *entry,
                        struct error *error)
{
    return asked_allows(relay->asked, entry->path, error) &&
           (entry->type != ENTRY_HARDLINK || asked_allows(relay->asked, entry->target, error));
}

/* The source writes with this node's rights, so it may name only what it was asked for. */
static bool check_request(const struct relay *relay, const struct frame *frame, struct error *error)
{
    switch (frame->type) {
    case FRAME_OFFER:
        return check_entry(relay, &frame->as.offer.entry, error);
    case FRAME_WHOLE:
        return check_entry(relay, &frame->as.whole.entry, error);
    case FRAME_OPEN:
        return check_entry(relay, &frame->as.open.entry, error);
    case FRAME_END:
        return check_entry(relay, &frame->as.end.entry, error);
    case FRAME_SURVEY:
        return check_survey(relay, &frame->as.survey, error);
    case FRAME_CHUNK:
    case FRAME_ATTRIBUTES:
    case FRAME_NOTE:
    case FRAME_FINISH:
        return true;
    default:
        return error_fail(error, CAUSE_PROTOCOL, "it sent a frame out of turn");
    }
}

static bool fail(struct worker *worker, struct error *error)
{
    error_wrap(error, "on %s", worker->relay->sides[worker->end].session.job->request.peer);
    job_fail(worker->relay->job, error);
    return false;
}

static bool on_request(struct worker *worker, const struct frame *frame)
{
    struct relay *relay = worker->relay;
    struct error error;
    if (!check_request(relay, frame, &error))
        return fail(worker, &error);
    if (frame->type == FRAME_NOTE) {
        enum note_kind kind = job_note_kind(frame->as.note.note.kind);
        if (kind != NOTE_ROUTE && kind != NOTE_RESTART)
            job_events_tell(relay->job, &frame->as.note.note);
    } else if (frame->type == FRAME_FINISH) {
        pthread_mutex_lock(&relay->lock);
        relay->tally = frame->as.finish.tally;
        relay->finishing = worker->pair->finishing = true;
        pthread_mutex_unlock(&relay->lock);
    }
    return true;
}

static bool on_verdict(struct worker *worker, uint64_t verdict, uint64_t cause, const char *reason)
{
    struct error error;
    return verdict != VERDICT_FATAL ||
           error_fail(&error, cause < CAUSES ? (enum cause)cause : CAUSE_OTHER, "%s", reason) ||
           fail(worker, &error);
}

static bool on_answer(struct worker *worker, const struct frame *frame)
{
    struct relay *relay = worker->relay;
    if (frame->type == FRAME_OUTCOME)
        return on_verdict(worker, frame->as.outcome.verdict, frame->as.outcome.cause,
                          frame->as.outcome.reason);
    if (frame->type != FRAME_REPLY)
        return frame->type == FRAME_FINDINGS || stream_out_of_turn(worker->stream);
    const struct msg_frame_reply *reply = &frame->as.reply;
    pthread_mutex_lock(&relay->lock);
    if (worker->pair->finishing && reply->verdict == VERDICT_DONE)
        relay->finished = true;
    worker->pair->finishing = false;
    pthread_mutex_unlock(&relay->lock);
    if (relay->finished)
        job_wake(relay->job);
    return on_verdict(worker, reply->verdict, reply->cause, reply->reason);
}

/* With the lock held. The source retires a stream before it sends that stream's work again, and the
 * destination must hear of its partner in the same order. */
static void pass_retirements(struct relay *relay)
{
    struct stream_set *source = &relay->sides[RELAY_SOURCE].session.stream_set;
    if (relay->retirements == source->changes)
        return;
    /* Under the set's lock, each stream that `changes` covers has been cancelled. */
    pthread_mutex_lock(&source->lock);
    relay->retirements = source->changes;
    pthread_mutex_unlock(&source->lock);
    struct pair *pair;
    LIST_FOREACH (pair, &relay->pairs, link) {
        struct stream *from = pair->streams[RELAY_SOURCE], *to = pair->streams[RELAY_DESTINATION];
        if (from && to && from->cancelled)
            stream_set_retire_one(to->stream_set, to->number);
    }
}

static void swap(struct buffer *a, struct buffer *b)
{
    struct buffer was = *a;
    *a = *b;
    *b = was;
}

static bool has_room(struct worker *worker)
{
    pthread_mutex_lock(&worker->relay->lock);
    bool room = worker->pair->queues[worker->other].size < QUEUE_BYTES;
    pthread_mutex_unlock(&worker->relay->lock);
    return room &&
           (worker->end == RELAY_DESTINATION || !job_events_is_backed_up(worker->relay->job));
}

static void queue_frames(struct worker *worker)
{
    struct pair *pair = worker->pair;
    struct buffer *queue = &pair->queues[worker->other];
    pthread_mutex_lock(&worker->relay->lock);
    pass_retirements(worker->relay);
    if (queue->size)
        buffer_add(queue, worker->frames.data, worker->frames.size);
    else
        swap(queue, &worker->frames);
    worker->frames.size = 0;
    if (pair->streams[worker->other])
        wakeup_signal(pair->streams[worker->other]->wakeup);
    pthread_mutex_unlock(&worker->relay->lock);
}

/* Like stream_next: 0 if it has read all that has come. */
static int read_frames(struct worker *worker)
{
    struct frame frame;
    int got = 1;
    while (worker->frames.size < QUEUE_BYTES && (got = stream_next(worker->stream, &frame)) > 0) {
        if (!(worker->end == RELAY_SOURCE ? on_request : on_answer)(worker, &frame))
            return -1;
        frame_encode(frame.type, &frame.as, frame.data.size, &worker->frames);
        buffer_add(&worker->frames, frame.data.data, frame.data.size);
    }
    if (worker->frames.size)
        queue_frames(worker);
    return got;
}

static bool read_while_blocked(void *context)
{
    if (has_room(context))
        return read_frames(context) >= 0;
    clock_sleep_ms(1);
    return true;
}

/* False once the stream or its partner has ended. */
static bool write_frames(struct worker *worker, struct buffer *taken)
{
    struct pair *pair = worker->pair;
    struct stream *stream = worker->stream;
    pthread_mutex_lock(&worker->relay->lock);
    swap(taken, &pair->queues[worker->end]);
    bool broken = pair->broken;
    if (taken->size >= QUEUE_BYTES && pair->streams[worker->other])
        wakeup_signal(pair->streams[worker->other]->wakeup);
    pthread_mutex_unlock(&worker->relay->lock);
    stream_tend(stream);
    if (!stream_flush(stream))
        return false;
    swap(taken, &stream->out);
    /* At the end of a job the source hangs up first. */
    return stream_flush(stream) &&
           (!broken || (worker->relay->finished && worker->end == RELAY_SOURCE));
}

static bool has_work(struct worker *worker)
{
    pthread_mutex_lock(&worker->relay->lock);
    bool work = worker->pair->queues[worker->end].size;
    pthread_mutex_unlock(&worker->relay->lock);
    return work;
}

static bool is_alone(struct worker *worker)
{
    pthread_mutex_lock(&worker->relay->lock);
    bool alone = !worker->pair->streams[worker->other] && !worker->pair->broken;
    pthread_mutex_unlock(&worker->relay->lock);
    return alone;
}

static bool idle(struct worker *worker, bool room)
{
    struct msg_waits *waits = &worker->stream->waits;
    int64_t started = clock_ns();
    /* A flush that blocks may clear the signal that frames were queued. */
    stream_tend(worker->stream);
    bool ok = stream_flush(worker->stream) &&
              (has_work(worker) || stream_wait(worker->stream, room, WAIT_MS));
    uint64_t waited = (uint64_t)(clock_ns() - started);
    waits->source += worker->end == RELAY_DESTINATION ? waited : 0;
    waits->destination += room ? 0 : waited;
    return ok;
}

static void work(struct worker *worker)
{
    struct buffer taken = {0};
    for (int64_t until = clock_ms() + ALONE_MS; write_frames(worker, &taken);) {
        bool room = has_room(worker);
        int got = room ? read_frames(worker) : 0;
        if (got < 0 || (!got && !idle(worker, room)) ||
            (worker->end == RELAY_SOURCE && clock_ms() > until && is_alone(worker)))
            break;
    }
    buffer_free(&taken);
    buffer_free(&worker->frames);
}

/* With the lock held. */
static void join(struct worker *worker)
{
    struct relay *relay = worker->relay;
    struct pair *pair;
    LIST_FOREACH (pair, &relay->pairs, link) {
        if (!pair->broken && !pair->streams[worker->end] &&
            !pair->streams[worker->other]->cancelled)
            break;
    }
    if (pair) {
        relay->paired = true;
    } else {
        pair = memory_zeroed(sizeof *pair);
        LIST_INSERT_HEAD(&relay->pairs, pair, link);
    }
    pair->streams[worker->end] = worker->stream;
    worker->pair = pair;
}

/* With the lock held. */
static void leave(struct worker *worker)
{
    struct pair *pair = worker->pair;
    struct stream *partner = pair->streams[worker->other];
    struct stream *to = pair->streams[RELAY_DESTINATION];
    if (to)
        stream_set_retire_one(to->stream_set, to->number);
    pair->streams[worker->end] = NULL;
    pair->broken = true;
    if (partner) {
        wakeup_signal(partner->wakeup);
        return;
    }
    LIST_REMOVE(pair, link);
    for (size_t i = 0; i < RELAY_ENDS; i++)
        buffer_free(&pair->queues[i]);
    free(pair);
}

static void pass_on(struct session *session, struct stream *stream)
{
    struct side *side = (struct side *)session;
    struct relay *relay = side->relay;
    bool from_source = side->end == RELAY_SOURCE;
    struct worker worker = {.relay = relay,
                            .stream = stream,
                            .end = side->end,
                            .other = from_source ? RELAY_DESTINATION : RELAY_SOURCE};
    pthread_mutex_lock(&relay->lock);
    if (from_source || stream->number > relay->provisional)
        join(&worker);
    pthread_mutex_unlock(&relay->lock);
    stream->owner = &worker;
    if (from_source)
        stream->take_tally = take_tally;
    else
        stream->fill_tally = fill_tally;
    if (!worker.pair) {
        /* It keeps the session at the destination until relay_exchange_terms retires it. */
        while (!stream_next(stream, &(struct frame){0}) && stream_wait(stream, true, WAIT_MS))
            continue;
        return;
    }
    stream->while_blocked = from_source ? NULL : read_while_blocked;
    work(&worker);
    pthread_mutex_lock(&relay->lock);
    leave(&worker);
    pthread_mutex_unlock(&relay->lock);
}

struct relay *relay_new(struct job *source, struct job *destination, uint64_t id,
                        struct error *error)
{
    struct relay *relay = memory_zeroed(sizeof *relay);
    pthread_mutex_init(&relay->lock, NULL);
    relay->job = destination;
    relay->provisional = UINT64_MAX;
    for (enum relay_end end = 0; end < RELAY_ENDS; end++) {
        struct side *side = &relay->sides[end];
        /* The two may be one peer, which finds a session by its number. */
        *side = (struct side){.session = {.id = id ^ end,
                                          .job = end == RELAY_SOURCE ? source : destination,
                                          .needs = FEATURE_BETWEEN_PEERS,
                                          .take_terms = take_terms,
                                          .pass_on = pass_on},
                              .relay = relay,
                              .end = end};
        stream_set_init(&side->session.stream_set);
        features_offer(side->session.needs, &side->session.terms, &relay->arena);
    }
    relay->asked = asked_names(&source->request, &relay->arena, error);
    if (relay->asked)
        return relay;
    relay_free(relay);
    return NULL;
}

void relay_free(struct relay *relay)
{
    for (size_t i = 0; i < RELAY_ENDS; i++)
        stream_set_free(&relay->sides[i].session.stream_set);
    arena_free(&relay->arena);
    pthread_mutex_destroy(&relay->lock);
    free(relay);
}

struct session *relay_session(struct relay *relay, enum relay_end end)
{
    return &relay->sides[end].session;
}

bool relay_exchange_terms(struct relay *relay, uint64_t dialled)
{
    struct side *source = &relay->sides[RELAY_SOURCE],
                *destination = &relay->sides[RELAY_DESTINATION];
    pthread_mutex_lock(&relay->lock);
    bool known = destination->greeted;
    if (known)
        source->session.terms = destination->terms;
    if (source->greeted && relay->provisional == UINT64_MAX) {
        destination->session.terms = source->terms;
        relay->provisional = dialled;
        stream_set_retire(&destination->session.stream_set, &(struct msg_range){0, dialled + 1}, 1);
    }
    pthread_mutex_unlock(&relay->lock);
    return known;
}

bool relay_has_paired(struct relay *relay)
{
    return relay->paired;
}

bool relay_poll(struct relay *relay)
{
    pthread_mutex_lock(&relay->lock);
    struct msg_tally tally = relay->tally;
    bool finishing = relay->finishing;
    pthread_mutex_unlock(&relay->lock);
    for (size_t i = 0; i < RELAY_ENDS; i++)
        job_set_tally(relay->sides[i].session.job, &tally);
    return finishing;
}

bool relay_is_finished(struct relay *relay)
{
    return relay->finished;
}
