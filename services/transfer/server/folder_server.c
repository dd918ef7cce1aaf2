#include "services/transfer/server/folder_server.h"

#include <string.h>

#include "lib/base/clock.h"
#include "proto/features.h"
#include "services/transfer/mhl/folder_call.h"
#include "services/transfer/mhl/limits.h"

#define NEWS_MS 200
#define HANG_UP_MS 5000
#define ALL_ENTRIES_BYTES_MAX (2 * MHL_MEMORY_MAX) /* that all peers have sent at one time */

static atomic_size_t all_entries_bytes;

struct server {
    struct folder_call call;
    struct stream *stream;
    struct observer observer;
    size_t counted;      /* of all_entries_bytes */
    struct buffer notes; /* of struct msg_job_note, not yet sent */
    struct arena texts;  /* theirs */
    size_t weight;
    int64_t sent; /* clock_ms */
};

bool folder_server_takes(enum action action)
{
    return action == ACTION_VERIFY || action == ACTION_EXAMINE || action == ACTION_RECORD;
}

static bool take_entries(struct server *server, const struct msg_frame_folder *frame,
                         struct error *error)
{
    struct inventory *entries = &server->call.entries;
    for (size_t i = 0; i < frame->entries.count; i++) {
        const struct msg_card_entry *entry = &frame->entries.items[i];
        if (entry->hashes.size != hash_size((unsigned)entry->kinds))
            return error_fail(error, CAUSE_PROTOCOL, "an entry's hashes have the wrong length");
        if (!inventory_add(
                entries,
                (struct inventory_entry){.path = entry->path,
                                         .type = (enum inventory_type)entry->type,
                                         .size = entry->size,
                                         .modified.tv_sec = entry->mtime,
                                         .hashes = {(unsigned)entry->kinds, entry->hashes.data}},
                error))
            return false;
    }
    size_t added = entries->memory - server->counted;
    size_t all = atomic_fetch_add(&all_entries_bytes, added) + added;
    server->counted = entries->memory;
    return all <= ALL_ENTRIES_BYTES_MAX ||
           error_fail(error, CAUSE_LIMIT, "other jobs' lists of files fill the memory for those");
}

static bool receive_question(struct server *server, struct error *error)
{
    struct frame frame;
    do {
        if (!stream_expect(server->stream, FRAME_FOLDER, &frame, STREAM_SILENCE_MS)) {
            *error = server->stream->error;
            return false;
        }
        if (job_is_stopped(server->call.job, error) ||
            !take_entries(server, &frame.as.folder, error))
            return false;
    } while (!frame.as.folder.last);
    schema_copy(schema_folder_question(), &server->call.question, &frame.as.folder.question,
                &server->call.arena);
    server->observer.tally = frame.as.folder.tally;
    return true;
}

/* The notes and the tally go together, so that a `verify` can go on from either. */
static bool send_news(struct server *server, bool last)
{
    struct msg_frame_folder news = {
        .notes = {(void *)server->notes.data, server->notes.size / sizeof(struct msg_job_note)},
        .tally = server->observer.tally,
        .last = last};
    if (last)
        news.answer = server->call.answer;
    stream_put(server->stream, FRAME_FOLDER, &news);
    job_set_tally(server->call.job, &news.tally);
    server->notes.size = server->weight = 0;
    arena_reset(&server->texts);
    server->sent = clock_ms();
    return stream_flush(server->stream);
}

static void on_note(struct observer *observer, const struct msg_job_note *note)
{
    struct server *server = observer->context;
    struct msg_job_note copy;
    schema_copy(schema_job_note(), &copy, note, &server->texts);
    buffer_add(&server->notes, &copy, sizeof copy);
    server->weight += folder_call_weight(strlen(copy.path) + strlen(copy.reason));
}

/* Takes in the peer's pulses. */
static bool is_attended(struct stream *stream)
{
    struct frame frame;
    int got = stream_next(stream, &frame);
    if (got)
        return got > 0 && stream_out_of_turn(stream);
    return clock_ns() - stream->heard < (int64_t)STREAM_SILENCE_MS * 1000000 ||
           error_fail(&stream->error, CAUSE_TIMED_OUT, "the peer did not come back");
}

static bool on_tick(struct observer *observer, struct error *error)
{
    struct server *server = observer->context;
    if (job_is_stopped(server->call.job, error))
        return false;
    if (server->weight < FOLDER_CALL_BATCH_BYTES && clock_ms() - server->sent < NEWS_MS)
        return true;
    if (is_attended(server->stream) && send_news(server, false))
        return true;
    *error = server->stream->error;
    return false;
}

static void run(struct job *job, struct stream *stream)
{
    struct error error;
    struct frame frame;
    struct server server = {.stream = stream, .sent = clock_ms()};
    server.observer = (struct observer){.tick = on_tick, .note = on_note, .context = &server};
    server.call = (struct folder_call){.action = job->action,
                                       .job = job,
                                       .path = job->request.remote,
                                       .observer = &server.observer};
    job_set_waiting(job, NULL);
    stream_put(stream, FRAME_WELCOME,
               &(struct msg_frame_welcome){.version = FRAME_VERSION, .standing = STANDING_JOINED});
    bool ok = receive_question(&server, &error) && folder_call_run(&server.call, &error);
    if (!ok) {
        server.call.answer.fault = error.fault;
        server.call.answer.cause = error.cause;
        server.call.answer.reason = error.text;
    }
    bool sent = !stream->error.fault && send_news(&server, true);
    job_end(job, ok ? NULL : &error);
    all_entries_bytes -= server.counted;
    folder_call_free(&server.call);
    buffer_free(&server.notes);
    arena_free(&server.texts);
    /* If this end hung up first, with a pulse unread, the reset could overtake the answer. */
    if (sent && !job->ctx->stopping)
        stream_expect(stream, FRAME_FOLDER, &frame, HANG_UP_MS);
}

bool folder_server_serve(struct inbound *inbound, struct stream *stream,
                         const struct msg_frame_job *job_frame, struct error *error)
{
    struct msg_job_request request = {.id = inbound_job_id(inbound, job_frame->id),
                                      .action = job_frame->action,
                                      .peer = inbound->handoff.peer,
                                      .remote = job_frame->remote};
    struct job *job = inbound_new_job(inbound, &request, error);
    if (!job)
        return false;
    bool ok = features_check_ours(&job_frame->terms, job->config->name, error) &&
              job_table_add(inbound->table, job, error);
    /* If the peer was removed just now, its jobs were stopped before this one was in the table. */
    if (ok && !inbound_is_paired(inbound, error))
        job_fail(job, error);
    if (ok)
        run(job, stream);
    job_release(job);
    return ok;
}
