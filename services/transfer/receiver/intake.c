#include "services/transfer/receiver/intake.h"

#include <stdlib.h>
#include <string.h>

#include "lib/base/clock.h"
#include "lib/base/memory.h"
#include "proto/digest.h"
#include "services/transfer/manifest/manifest.h"
#include "services/transfer/receiver/examine.h"
#include "services/transfer/receiver/outbox.h"
#include "services/transfer/receiver/whole.h"

/* Replies and commits leave in batches: when the input runs dry, or after this long. */
#define BATCH_NS 2000000
#define PAUSE_MS 20

struct intake {
    struct receiver *receiver;
    struct job *job;
    struct stream *stream;
    struct workbench bench;
    struct folder second;
    struct msg_frame_reply reply;
    const char *path; /* of the request in hand, for the log */
    bool over;        /* the stream failed while a request waited */
};

static enum verdict refuse(struct intake *intake, enum verdict verdict, const char *reason)
{
    error_set(&intake->bench.error, FAULT_FAILED, "%s", reason);
    return verdict;
}

static bool send_news(struct intake *intake)
{
    commit_submit(&intake->receiver->committer, &intake->bench.commits);
    outbox_collect(intake->bench.outbox, &intake->stream->out);
    stream_tend(intake->stream);
    return stream_flush(intake->stream);
}

/* Lets time pass in the middle of a request, with the stream kept alive. */
static bool linger(struct intake *intake, int ms)
{
    intake->over = !send_news(intake) || !stream_wait(intake->stream, false, ms);
    return !intake->over;
}

static bool is_allowed(const char *path, const char *only, struct error *error)
{
    if (!path_check(path, error))
        return false;
    size_t length = strcspn(path, "/");
    return !only || (strlen(only) == length && strncmp(path, only, length) == 0) ||
           error_set(error, FAULT_FAILED, "refused the path '%.300s': it was not asked for", path);
}

static bool admit(struct intake *intake, const struct msg_entry *entry)
{
    struct target *target = intake->bench.target;
    struct error *error = &intake->bench.error;
    intake->path = entry->path;
    if (entry->type > ENTRY_HARDLINK || intake->job->action == ACTION_LS)
        return error_set(error, FAULT_FAILED, "the peer sent a kind of entry that is not expected");
    bool singly = ++target->entries <= TARGET_SYNCED_SINGLY || !target->can_group;
    intake->bench.folder.sync_made = singly;
    return is_allowed(entry->path, target->only, error) &&
           (entry->type != ENTRY_HARDLINK || is_allowed(entry->target, target->only, error));
}

static void note_same(struct intake *intake, const struct msg_entry *entry, enum verdict verdict)
{
    if (verdict != VERDICT_SAME)
        return;
    if (!intake->bench.target->skipped)
        intake->bench.target->skipped = true;
    manifest_add(intake->job->manifest, NULL, entry->path, (struct digest){0});
}

static enum verdict on_offer(struct intake *intake, const struct msg_frame_offer *offer)
{
    struct workbench *bench = &intake->bench;
    if (!admit(intake, &offer->entry))
        return VERDICT_FAILED;
    bench->folder.made = 0;
    enum verdict verdict =
        examine_offer(bench->target, &bench->folder, &intake->second, offer, &bench->error);
    intake->reply.made = bench->folder.made;
    note_same(intake, &offer->entry, verdict);
    return verdict;
}

static enum verdict check_data(struct intake *intake, struct blob data, uint64_t size,
                               struct digest digest)
{
    if (data.size != size)
        return refuse(intake, VERDICT_FAILED, "the peer sent data of the wrong length");
    if (digest_equal(digest_of(data.data, data.size), digest))
        return VERDICT_DONE;
    if (log_allow(&intake->job->logged))
        log_warn("a chunk arrived corrupt, and is asked for again");
    return refuse(intake, VERDICT_CORRUPT, "its data kept arriving corrupt; check the wire");
}

static enum verdict on_whole(struct intake *intake, const struct msg_frame_whole *whole,
                             struct blob data)
{
    if (!admit(intake, &whole->entry))
        return VERDICT_FAILED;
    if (intake->bench.target->root < 0 || intake->job->request.dry_run)
        return refuse(intake, VERDICT_FAILED, "this job writes no files");
    enum verdict verdict = check_data(
        intake, data, whole->entry.type == ENTRY_FILE ? whole->entry.size : 0, whole->digest);
    bool nameless = whole->fresh && intake->bench.target->can_be_nameless;
    while (intake->receiver->committer.waiting >=
           (nameless ? COMMIT_NAMELESS_MAX : COMMIT_QUEUE_MAX)) {
        if (!linger(intake, PAUSE_MS))
            return VERDICT_FAILED;
    }
    return verdict ? verdict : whole_receive(&intake->bench, &intake->second, whole, data);
}

static enum verdict on_open(struct intake *intake, const struct msg_frame_open *open)
{
    struct receiver *receiver = intake->receiver;
    uint64_t piped = 0, name = open->id * LIMIT_SLOTS + open->slot;
    if (!admit(intake, &open->entry))
        return VERDICT_FAILED;
    bool writes = !open->compare;
    if (open->entry.type != ENTRY_FILE || !open->id || open->id > UINT64_MAX / LIMIT_SLOTS - 1 ||
        (writes && intake->job->request.dry_run) || (!writes && receiver->target.root < 0))
        return refuse(intake, VERDICT_FAILED, "the peer opened a file that this job cannot take");
    if (receiver->spout && !atomic_compare_exchange_strong(&receiver->piped, &piped, name) &&
        piped != name)
        return refuse(intake, VERDICT_FAILED, "only one file can go to standard output");
    return assembly_open(&receiver->slots[open->slot], &intake->bench, open, &intake->reply);
}

static bool await_spout(struct intake *intake, uint64_t offset)
{
    while (intake->receiver->spout && !spout_has_written(intake->receiver->spout, offset)) {
        if (!linger(intake, 0))
            return false;
    }
    return true;
}

static enum verdict on_chunk(struct intake *intake, const struct msg_frame_chunk *chunk,
                             struct blob data)
{
    uint64_t stop = chunk->offset + chunk->size;
    if (chunk->kind > CHUNK_MATCH || (chunk->kind != CHUNK_HOLE && chunk->size > LIMIT_CHUNK) ||
        (chunk->kind != CHUNK_DATA && intake->receiver->spout))
        return refuse(intake, VERDICT_FAILED, "the peer sent a kind of chunk that is not expected");
    enum verdict verdict = chunk->kind == CHUNK_DATA
                               ? check_data(intake, data, chunk->size, chunk->digest)
                               : VERDICT_DONE;
    if (verdict != VERDICT_DONE)
        return verdict;
    if (stop > LIMIT_PIPE_WINDOW && !await_spout(intake, stop - LIMIT_PIPE_WINDOW))
        return VERDICT_FAILED;
    return assembly_chunk(&intake->receiver->slots[chunk->slot], &intake->bench, chunk, data);
}

static enum verdict on_end(struct intake *intake, const struct msg_frame_end *end)
{
    if (!admit(intake, &end->entry))
        return VERDICT_FAILED;
    enum verdict verdict = assembly_end(&intake->receiver->slots[end->slot], &intake->bench, end);
    if (verdict == VERDICT_DONE && !end->abandon) {
        if (!await_spout(intake, end->entry.size))
            return VERDICT_FAILED;
        intake->receiver->poured = true;
    }
    note_same(intake, &end->entry, verdict);
    return verdict;
}

static enum verdict on_note(struct intake *intake, const struct msg_job_note *note)
{
    while (job_events_is_backed_up(intake->job)) {
        if (!linger(intake, PAUSE_MS))
            return VERDICT_FAILED;
    }
    /* The other kinds are this end's own to give. */
    if (strcmp(note->kind, "route") != 0 && strcmp(note->kind, "restart") != 0)
        job_events_tell(intake->job, note);
    return VERDICT_DONE;
}

static enum verdict on_finish(struct intake *intake, const struct msg_frame_finish *finish)
{
    struct target *target = intake->bench.target;
    while (intake->receiver->committer.waiting || !TAILQ_EMPTY(&intake->bench.commits)) {
        if (!linger(intake, 1))
            return VERDICT_FAILED;
    }
    if (!finish->tally.failed && receiver_is_unfinished(intake->receiver))
        return refuse(intake, VERDICT_FATAL, "the peer ended the job in the middle of a file");
    if (!target_sync_rest(target))
        return refuse(intake, VERDICT_FATAL, target->error.text);
    receiver_hear(intake->receiver, &finish->tally, true);
    return VERDICT_DONE;
}

static enum verdict act(struct intake *intake, const struct frame *frame)
{
    if (intake->bench.target->broken)
        return refuse(intake, VERDICT_FATAL, intake->bench.target->error.text);
    switch (frame->type) {
    case FRAME_OFFER:
        return on_offer(intake, &frame->as.offer);
    case FRAME_WHOLE:
        return on_whole(intake, &frame->as.whole, frame->data);
    case FRAME_OPEN:
        return on_open(intake, &frame->as.open);
    case FRAME_CHUNK:
        return on_chunk(intake, &frame->as.chunk, frame->data);
    case FRAME_END:
        return on_end(intake, &frame->as.end);
    case FRAME_NOTE:
        return on_note(intake, &frame->as.note.note);
    case FRAME_FINISH:
        return on_finish(intake, &frame->as.finish);
    default:
        intake->over = true;
        stream_out_of_turn(intake->stream);
        return VERDICT_FAILED;
    }
}

static bool answer(struct intake *intake, const struct frame *frame)
{
    struct workbench *bench = &intake->bench;
    intake->reply = (struct msg_frame_reply){0};
    intake->path = bench->target->path;
    bench->warning = NULL;
    enum verdict verdict = act(intake, frame);
    if (intake->over)
        return false;
    intake->reply.verdict = verdict;
    intake->reply.reason = verdict >= VERDICT_BUSY ? bench->error.text : bench->warning;
    intake->reply.cause = verdict >= VERDICT_BUSY ? bench->error.cause : CAUSE_OTHER;
    stream_put(intake->stream, FRAME_REPLY, &intake->reply);
    bool last = frame->type == FRAME_FINISH && verdict == VERDICT_DONE;
    /* Either ends the session, and with it this stream, so the reply goes first. */
    bool alive = (!last && verdict != VERDICT_FATAL) || send_news(intake);
    receiver_judge(intake->receiver, intake->path, verdict, intake->reply.reason);
    if (last) {
        intake->receiver->finished = true;
        job_ring(intake->job);
    }
    return alive;
}

static bool work(struct intake *intake)
{
    struct frame frame;
    int64_t began = clock_ns(), now = began;
    int got = 1;
    while (now - began < BATCH_NS && (got = stream_next(intake->stream, &frame)) > 0) {
        int64_t heard = intake->stream->heard;
        if (!answer(intake, &frame))
            return false;
        now = clock_ns();
        intake->stream->waits.destination += (uint64_t)(now - heard);
    }
    return got >= 0 && send_news(intake) &&
           (got || stream_wait(intake->stream, true, STREAM_PULSE_MS));
}

static void take_tally(void *context, const struct msg_tally *tally)
{
    struct intake *intake = context;
    receiver_hear(intake->receiver, tally, false);
}

void intake_run(struct receiver *receiver, struct stream *stream)
{
    struct intake *intake = memory_zeroed(sizeof *intake);
    struct workbench *bench = &intake->bench;
    intake->receiver = receiver;
    intake->job = receiver->target.job;
    intake->stream = stream;
    bench->target = &receiver->target;
    bench->spout = receiver->spout;
    bench->outbox = outbox_new(stream->wakeup);
    TAILQ_INIT(&bench->commits);
    target_init_folder(bench->target, &bench->folder);
    folder_init(&intake->second, bench->target->root);
    stream->owner = intake;
    stream->take_tally = take_tally;
    while (work(intake))
        continue;
    commit_submit(&receiver->committer, &bench->commits);
    outbox_close(bench->outbox);
    buffer_free(&bench->scratch);
    folder_free(&bench->folder);
    folder_free(&intake->second);
    free(intake);
}
