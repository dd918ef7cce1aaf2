#include "services/transfer/receiver/recv_loop.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/memory.h"
#include "proto/digest.h"
#include "services/transfer/disk/asked.h"
#include "services/transfer/job/job_events.h"
#include "services/transfer/manifest/manifest.h"
#include "services/transfer/receiver/commit.h"
#include "services/transfer/receiver/entry_options.h"
#include "services/transfer/receiver/mac_attributes.h"
#include "services/transfer/receiver/offer.h"
#include "services/transfer/receiver/small_file.h"

/* Replies and commits leave in batches: when the input runs dry, or after this long. */
#define BATCH_NS 2000000
#define PAUSE_MS 20

struct recv_loop {
    struct receiver *receiver;
    struct job *job;
    struct stream *stream;
    struct recv_state state;
    struct msg_frame_reply reply;
    const char *path;       /* of the request in hand, for the log */
    bool over;              /* the stream failed while a request waited */
    struct msg_tally alone; /* `counted` while the outcome of a file that came alone is awaited */
};

static enum verdict refuse(struct recv_loop *loop, enum verdict verdict, const char *reason)
{
    return recv_state_refuse(&loop->state, verdict, CAUSE_PROTOCOL, reason);
}

static enum verdict refuse_all(struct recv_loop *loop)
{
    loop->state.error = loop->state.dest->error;
    return VERDICT_FATAL;
}

/* Ends the session, and with it this stream, so the last answer must have left. */
static void finish(struct recv_loop *loop)
{
    loop->receiver->finished = true;
    job_wake(loop->job);
}

static bool flush(struct recv_loop *loop)
{
    commit_submit(&loop->receiver->committer, &loop->state.commits);
    bool has_outcome = reply_queue_collect(loop->state.replies, &loop->stream->out);
    stream_tend(loop->stream);
    bool alive = stream_flush(loop->stream);
    if (has_outcome && loop->alone.counted && loop->receiver->faultless &&
        !receiver_is_unfinished(loop->receiver)) {
        receiver_set_tally(loop->receiver, &loop->alone, true);
        finish(loop);
    }
    loop->alone.counted = loop->alone.counted && !has_outcome;
    return alive;
}

/* Lets time pass in the middle of a request, with the stream kept alive. */
static bool wait_alive(struct recv_loop *loop, int ms)
{
    loop->over = !flush(loop) || !stream_wait(loop->stream, false, ms);
    return !loop->over;
}

static bool check_entry(struct recv_loop *loop, const struct msg_entry *entry)
{
    struct destination *dest = loop->state.dest;
    struct error *error = &loop->state.error;
    loop->path = entry->path;
    if (entry->type > ENTRY_HARDLINK || loop->job->action == ACTION_LS)
        return error_fail(error, CAUSE_PROTOCOL,
                          "the peer sent a kind of entry that is not expected");
    bool singly = ++dest->entries <= DESTINATION_SYNCED_SINGLY || !dest->can_batch;
    loop->state.folder.sync_made = singly;
    return asked_allows(dest->only, loop->state.sent_path, error) &&
           (entry->type != ENTRY_HARDLINK || asked_allows(dest->only, entry->target, error));
}

static void note_same(struct recv_loop *loop, const struct msg_entry *entry, enum verdict verdict)
{
    if (verdict != VERDICT_SAME || entry->type == ENTRY_FOLDER)
        return;
    if (!loop->state.dest->skipped)
        loop->state.dest->skipped = true;
    destination_drop_partial(loop->state.dest, &loop->state.folder, entry);
    manifest_add_received(loop->job->manifest, entry->path);
}

static enum verdict on_offer(struct recv_loop *loop, const struct msg_frame_offer *offer)
{
    struct recv_state *state = &loop->state;
    if (!check_entry(loop, &offer->entry))
        return VERDICT_FAILED;
    state->folder.made = 0;
    enum verdict verdict;
    if (survey_server_foresee(loop->receiver->survey, offer->entry.path, &verdict))
        return verdict;
    verdict =
        fit_note_offer(&loop->receiver->fit, state, &offer->entry, offer_answer(state, offer));
    loop->reply.made =
        state->folder.made && !fit_is_tight(&loop->receiver->fit) ? state->folder.made : 0;
    note_same(loop, &offer->entry, verdict);
    return verdict;
}

static enum verdict offer_alone(struct recv_loop *loop, const struct msg_entry *entry, bool replace)
{
    if (loop->state.dest->entries || entry->type != ENTRY_FILE || replace)
        return refuse(loop, VERDICT_CHANGED,
                      "the peer sent a file alone that was not the whole job");
    return on_offer(loop, &(struct msg_frame_offer){.entry = *entry});
}

/* Its commit syncs all that the session has written, so a `finish` would have nothing to add. */
static void await_alone(struct recv_loop *loop, const struct msg_entry *entry)
{
    loop->alone = (struct msg_tally){.counted = true,
                                     .files = 1,
                                     .files_done = 1,
                                     .bytes = entry->size,
                                     .bytes_done = entry->size};
}

static enum verdict check_data(struct recv_loop *loop, struct blob data, uint64_t size,
                               struct digest digest)
{
    if (data.size != size)
        return refuse(loop, VERDICT_FAILED, "the peer sent data of the wrong length");
    if (digest_equal(digest_of(data.data, data.size), digest))
        return VERDICT_DONE;
    if (log_allow(&loop->job->logged))
        log_warn("a chunk arrived corrupt, and is asked for again");
    return recv_state_refuse(&loop->state, VERDICT_CORRUPT, CAUSE_CORRUPT,
                             "its data kept arriving corrupt; check the wire");
}

static enum verdict on_whole(struct recv_loop *loop, const struct msg_frame_whole *whole,
                             struct blob data)
{
    enum verdict verdict =
        whole->alone ? offer_alone(loop, &whole->entry, whole->replace) : VERDICT_WANT;
    if (verdict != VERDICT_WANT)
        return verdict;
    if (!check_entry(loop, &whole->entry))
        return VERDICT_FAILED;
    if (loop->state.dest->root < 0 || loop->job->request.dry_run)
        return refuse(loop, VERDICT_FAILED, "this job writes no files");
    verdict = check_data(loop, data, whole->entry.type == ENTRY_FILE ? whole->entry.size : 0,
                         whole->digest);
    fit_note_end(&loop->receiver->fit, whole->entry.path);
    bool tmpfile = whole->fresh && loop->state.dest->has_tmpfile;
    while (loop->receiver->committer.waiting >=
           (tmpfile ? COMMIT_TMPFILES_MAX : COMMIT_QUEUE_MAX)) {
        if (!wait_alive(loop, PAUSE_MS))
            return VERDICT_FAILED;
    }
    verdict = verdict ? verdict : small_file_receive(&loop->state, whole, data);
    if (whole->alone && verdict == VERDICT_PENDING)
        await_alone(loop, &whole->entry);
    return verdict;
}

static enum verdict on_open(struct recv_loop *loop, const struct msg_frame_open *open)
{
    struct receiver *receiver = loop->receiver;
    uint64_t piped = 0, name = open->id * LIMIT_SLOTS + open->slot;
    enum verdict verdict =
        open->alone ? offer_alone(loop, &open->entry, open->replace) : VERDICT_WANT;
    if (verdict != VERDICT_WANT)
        return verdict;
    if (!check_entry(loop, &open->entry))
        return VERDICT_FAILED;
    bool writes = !open->compare;
    if (open->entry.type != ENTRY_FILE || !open->id || open->id > UINT64_MAX / LIMIT_SLOTS - 1 ||
        (writes && loop->job->request.dry_run) || (!writes && receiver->dest.root < 0))
        return refuse(loop, VERDICT_FAILED, "the peer opened a file that this job cannot take");
    if (receiver->writer && !atomic_compare_exchange_strong(&receiver->piped, &piped, name) &&
        piped != name)
        return refuse(loop, VERDICT_FAILED, "only one file can go to standard output");
    return large_file_open(&receiver->slots[open->slot], &loop->state, open, &loop->reply);
}

static bool await_pipe_writer(struct recv_loop *loop, uint64_t offset)
{
    while (loop->receiver->writer && !pipe_writer_has_written(loop->receiver->writer, offset)) {
        if (!wait_alive(loop, 0))
            return false;
    }
    return true;
}

static enum verdict on_chunk(struct recv_loop *loop, const struct msg_frame_chunk *chunk,
                             struct blob data)
{
    uint64_t stop = chunk->offset + chunk->size;
    uint64_t most = chunk->kind == CHUNK_FIND ? FRAME_FIND_MAX : LIMIT_CHUNK;
    if (chunk->kind > CHUNK_PATCH || (chunk->kind != CHUNK_HOLE && chunk->size > most) ||
        (chunk->kind != CHUNK_DATA && loop->receiver->writer))
        return refuse(loop, VERDICT_FAILED, "the peer sent a kind of chunk that is not expected");
    if (chunk->kind >= CHUNK_FIND)
        return large_file_delta(&loop->receiver->slots[chunk->slot], &loop->state, chunk, data,
                                &loop->reply);
    enum verdict verdict = chunk->kind == CHUNK_DATA
                               ? check_data(loop, data, chunk->size, chunk->digest)
                               : VERDICT_DONE;
    if (verdict != VERDICT_DONE)
        return verdict;
    if (stop > LIMIT_PIPE_WINDOW && !await_pipe_writer(loop, stop - LIMIT_PIPE_WINDOW))
        return VERDICT_FAILED;
    return large_file_chunk(&loop->receiver->slots[chunk->slot], &loop->state, chunk, data);
}

static enum verdict on_end(struct recv_loop *loop, const struct msg_frame_end *end)
{
    if (!check_entry(loop, &end->entry))
        return VERDICT_FAILED;
    fit_note_end(&loop->receiver->fit, end->entry.path);
    enum verdict verdict = large_file_end(&loop->receiver->slots[end->slot], &loop->state, end);
    if (verdict == VERDICT_DONE && !end->abandon) {
        if (!await_pipe_writer(loop, end->entry.size))
            return VERDICT_FAILED;
        loop->receiver->pipe_done = true;
    }
    if (end->alone && verdict == VERDICT_PENDING)
        await_alone(loop, &end->entry);
    note_same(loop, &end->entry, verdict);
    return verdict;
}

static enum verdict on_note(struct recv_loop *loop, const struct msg_job_note *note)
{
    while (job_events_is_backed_up(loop->job)) {
        if (!wait_alive(loop, PAUSE_MS))
            return VERDICT_FAILED;
    }
    /* The other kinds are this end's own to give. */
    if (job_note_kind(note->kind) != NOTE_ROUTE && job_note_kind(note->kind) != NOTE_RESTART)
        job_events_tell(loop->job, note);
    return VERDICT_DONE;
}

static enum verdict on_survey(struct recv_loop *loop, const struct msg_frame_survey *survey)
{
    enum verdict verdict;
    while ((verdict = survey_server_answer(loop->receiver->survey, survey, loop->stream, PAUSE_MS,
                                           &loop->state.error)) == VERDICT_PENDING) {
        if (!wait_alive(loop, 0))
            return VERDICT_FAILED;
    }
    return verdict;
}

static enum verdict on_finish(struct recv_loop *loop, const struct msg_frame_finish *finish)
{
    struct destination *dest = loop->state.dest;
    while (loop->receiver->committer.waiting || !TAILQ_EMPTY(&loop->state.commits)) {
        if (!wait_alive(loop, 1))
            return VERDICT_FAILED;
    }
    if (!finish->tally.failed && receiver_is_unfinished(loop->receiver))
        return refuse(loop, VERDICT_FATAL, "the peer ended the job in the middle of a file");
    if (!fit_check_plan(&loop->receiver->fit, &loop->state.error))
        return VERDICT_FATAL;
    if (!destination_sync_rest(dest))
        return refuse_all(loop);
    receiver_set_tally(loop->receiver, &finish->tally, true);
    return VERDICT_DONE;
}

static enum verdict act(struct recv_loop *loop, struct frame *frame)
{
    if (loop->state.dest->broken)
        return refuse_all(loop);
    struct msg_entry *entry = frame->type == FRAME_OFFER   ? &frame->as.offer.entry
                              : frame->type == FRAME_WHOLE ? &frame->as.whole.entry
                              : frame->type == FRAME_OPEN  ? &frame->as.open.entry
                              : frame->type == FRAME_END   ? &frame->as.end.entry
                                                           : NULL;
    if (entry && !entry_options_apply(&loop->state, entry,
                                      frame->type == FRAME_WHOLE || frame->type == FRAME_END))
        return VERDICT_FAILED;
    enum verdict verdict =
        entry && entry->xattrs_ahead ? mac_attributes_take(&loop->state, entry) : VERDICT_DONE;
    if (verdict != VERDICT_DONE)
        return verdict;
    switch (frame->type) {
    case FRAME_OFFER:
        return on_offer(loop, &frame->as.offer);
    case FRAME_WHOLE:
        return on_whole(loop, &frame->as.whole, frame->data);
    case FRAME_OPEN:
        return on_open(loop, &frame->as.open);
    case FRAME_CHUNK:
        return on_chunk(loop, &frame->as.chunk, frame->data);
    case FRAME_END:
        return on_end(loop, &frame->as.end);
    case FRAME_NOTE:
        return on_note(loop, &frame->as.note.note);
    case FRAME_SURVEY:
        return on_survey(loop, &frame->as.survey);
    case FRAME_FINISH:
        return on_finish(loop, &frame->as.finish);
    default:
        loop->over = true;
        stream_out_of_turn(loop->stream);
        return VERDICT_FAILED;
    }
}

/* As in frame_reply, after a failure. */
static uint64_t blocked_depth(const struct recv_loop *loop)
{
    const struct folder *folder = &loop->state.folder;
    if (folder->blocked || loop->state.error.cause != CAUSE_PERMISSION || folder->fd < 0 ||
        faccessat(folder->fd, ".", W_OK | X_OK, 0) == 0)
        return folder->blocked;
    return *folder->path ? 1 + path_depth(folder->path) : 1;
}

static bool answer(struct recv_loop *loop, struct frame *frame)
{
    struct recv_state *state = &loop->state;
    if (frame->type == FRAME_ATTRIBUTES) {
        mac_attributes_add(state, &frame->as.attributes, frame->data);
        return true;
    }
    loop->reply = (struct msg_frame_reply){0};
    loop->path = state->dest->path;
    state->warning = NULL;
    state->change = CHANGE_NONE;
    state->folder.blocked = 0;
    enum verdict verdict = act(loop, frame);
    if (verdict == VERDICT_PENDING && loop->job->request.options.verify)
        commit_expect(TAILQ_LAST(&state->commits, commits), frame);
    mac_attributes_end(state);
    if (loop->over)
        return false;
    if (frame->type == FRAME_SURVEY && verdict == VERDICT_DONE)
        return true;
    if (loop->job->request.options.verbose || loop->job->request.dry_run)
        loop->reply.change = state->change;
    loop->reply.verdict = verdict;
    loop->reply.reason = verdict >= VERDICT_BUSY ? state->error.text : state->warning;
    loop->reply.cause = verdict >= VERDICT_BUSY ? state->error.cause : CAUSE_OTHER;
    loop->reply.blocked = verdict == VERDICT_FAILED ? blocked_depth(loop) : 0;
    stream_put(loop->stream, FRAME_REPLY, &loop->reply);
    bool last = frame->type == FRAME_FINISH && verdict == VERDICT_DONE;
    /* Either ends the session, and with it this stream, so the reply goes first. */
    bool alive = (!last && verdict != VERDICT_FATAL) || flush(loop);
    receiver_note_verdict(loop->receiver, loop->path, verdict, (enum cause)loop->reply.cause,
                          loop->reply.reason);
    if (last)
        finish(loop);
    return alive;
}

static bool work(struct recv_loop *loop)
{
    struct frame frame;
    int64_t began = clock_ns(), now = began;
    int got = 1;
    while (now - began < BATCH_NS && (got = stream_next(loop->stream, &frame)) > 0) {
        int64_t heard = loop->stream->heard;
        if (!answer(loop, &frame))
            return false;
        now = clock_ns();
        loop->stream->waits.destination += (uint64_t)(now - heard);
    }
    return got >= 0 && flush(loop) && (got || stream_wait(loop->stream, true, STREAM_PULSE_MS));
}

static void take_tally(void *context, const struct msg_tally *tally)
{
    struct recv_loop *loop = context;
    receiver_set_tally(loop->receiver, tally, false);
}

void recv_loop_run(struct receiver *receiver, struct stream *stream)
{
    struct recv_loop *loop = memory_zeroed(sizeof *loop);
    struct recv_state *state = &loop->state;
    loop->receiver = receiver;
    loop->job = receiver->dest.job;
    loop->stream = stream;
    state->dest = &receiver->dest;
    state->writer = receiver->writer;
    state->replies = reply_queue_new(stream->wakeup);
    TAILQ_INIT(&state->commits);
    destination_init_folder(state->dest, &state->folder);
    folder_init(&state->link_folder, state->dest->root);
    state->link_folder.access = state->dest->access;
    stream->owner = loop;
    stream->take_tally = take_tally;
    while (work(loop))
        continue;
    commit_submit(&receiver->committer, &state->commits);
    mac_attributes_end(state);
    reply_queue_close(state->replies);
    buffer_free(&state->scratch);
    folder_free(&state->folder);
    folder_free(&state->link_folder);
    free(loop);
}
