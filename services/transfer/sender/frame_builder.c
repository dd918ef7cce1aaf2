#include "services/transfer/sender/frame_builder.h"

#include <string.h>
#include <unistd.h>

#include "proto/digest.h"

/* A pipe's entry grows under the lock. */
static struct msg_entry entry_of(struct frame_builder *builder, const struct item *item)
{
    if (!item->memory)
        return item->entry;
    pthread_mutex_lock(&builder->sender->lock);
    struct msg_entry entry = item->entry;
    pthread_mutex_unlock(&builder->sender->lock);
    return entry;
}

static struct msg_frame_whole whole_of(const struct item *item)
{
    return (struct msg_frame_whole){
        .id = item->id, .entry = item->entry, .replace = item->replace, .fresh = item->fresh};
}

static enum verdict put_small_file(struct frame_builder *builder, struct item *item, int fd)
{
    struct msg_frame_whole whole = whole_of(item);
    size_t size = whole.entry.size;
    if (size > LIMIT_CHUNK) {
        error_set(&builder->source.error, FAULT_FAILED, "the source grew while it was being sent");
        return VERDICT_CHANGED;
    }
    enum verdict verdict = source_xattrs(&builder->source, fd, &whole.entry.xattrs);
    if (verdict != VERDICT_DONE)
        return verdict;
    uint8_t *data = stream_reserve(builder->stream, FRAME_WHOLE, &whole, size);
    verdict = source_read(&builder->source, item, fd, data, 0, size);
    if (verdict != VERDICT_DONE)
        return verdict;
    whole.digest = digest_of(data, size);
    if (item->step == STEP_COMPARE)
        stream_put(builder->stream, FRAME_OFFER,
                   &(struct msg_frame_offer){item->entry, true, whole.digest});
    else
        stream_seal(builder->stream, FRAME_WHOLE, &whole, size);
    return VERDICT_PENDING;
}

static enum verdict open_and_put(struct frame_builder *builder, struct item *item, bool look)
{
    int fd;
    enum verdict verdict = look ? source_open(&builder->source, item, &fd)
                                : source_open_as_seen(&builder->source, item, &fd);
    if (verdict == VERDICT_DONE) {
        verdict = put_small_file(builder, item, fd);
        close(fd);
    }
    return verdict;
}

static enum verdict put_whole(struct frame_builder *builder, struct item *item)
{
    /* Nearly every file is still as the walk saw it, which saves a look. */
    if (item->entry.type == ENTRY_FILE)
        return open_and_put(builder, item, false) == VERDICT_PENDING
                   ? VERDICT_PENDING
                   : open_and_put(builder, item, true);
    struct msg_frame_whole whole = whole_of(item);
    whole.digest = digest_of("", 0);
    enum verdict verdict = VERDICT_DONE;
    if (item->entry.type == ENTRY_FOLDER)
        verdict = source_folder_xattrs(&builder->source, item, &whole.entry.xattrs);
    if (verdict != VERDICT_DONE)
        return verdict;
    stream_put(builder->stream, FRAME_WHOLE, &whole);
    return VERDICT_PENDING;
}

static enum verdict put_open(struct frame_builder *builder, struct item *item)
{
    struct spread *spread = item->spread;
    if (!item->memory && spread->fd < 0 &&
        source_open(&builder->source, item, &spread->fd) != VERDICT_DONE)
        return VERDICT_FAILED;
    stream_put(builder->stream, FRAME_OPEN,
               &(struct msg_frame_open){item->id, spread->slot, entry_of(builder, item),
                                        item->replace, spread->compare, item->source, false});
    return VERDICT_PENDING;
}

static enum verdict put_end(struct frame_builder *builder, struct item *item)
{
    const struct spread *spread = item->spread;
    struct msg_frame_end end = {.id = item->id,
                                .slot = spread->slot,
                                .entry = entry_of(builder, item),
                                .digest = spread->digest,
                                .abandon = spread->trouble != VERDICT_DONE,
                                .keep = spread->trouble != VERDICT_CHANGED};
    enum verdict verdict = VERDICT_DONE;
    if (!end.abandon && !item->memory)
        verdict = source_xattrs(&builder->source, spread->fd, &end.entry.xattrs);
    if (!end.abandon && !item->memory && verdict == VERDICT_DONE)
        verdict = source_check(&builder->source, item, spread->fd);
    if (verdict != VERDICT_DONE)
        return verdict;
    stream_put(builder->stream, FRAME_END, &end);
    return VERDICT_PENDING;
}

static struct msg_frame_chunk chunk_of(const struct request *request)
{
    return (struct msg_frame_chunk){request->item->id, request->item->spread->slot,
                                    request->kind,     request->offset,
                                    request->size,     request->digest};
}

/* The data of a chunk is left reserved, for frame_builder_send_data. */
static enum verdict put_chunk(struct frame_builder *builder, struct request *request)
{
    const struct item *item = request->item;
    struct msg_frame_chunk chunk = chunk_of(request);
    if (request->kind != CHUNK_HOLE) {
        uint8_t *data = stream_reserve(builder->stream, FRAME_CHUNK, &chunk, chunk.size);
        enum verdict verdict = VERDICT_DONE;
        if (item->memory)
            memcpy(data, item->memory + chunk.offset % LIMIT_PIPE_WINDOW, chunk.size);
        else
            verdict = source_read(&builder->source, item, item->spread->fd, data, chunk.offset,
                                  chunk.size);
        if (verdict != VERDICT_DONE)
            return verdict;
        chunk.digest = request->digest = digest_of(data, chunk.size);
    }
    if (request->kind != CHUNK_DATA)
        stream_put(builder->stream, FRAME_CHUNK, &chunk);
    return VERDICT_PENDING;
}

enum verdict frame_builder_put(struct frame_builder *builder, struct request *request)
{
    struct item *item = request->item;
    struct msg_frame_finish finish;
    switch (request->step) {
    case STEP_OFFER:
        stream_put(builder->stream, FRAME_OFFER,
                   &(struct msg_frame_offer){.entry = entry_of(builder, item)});
        return VERDICT_PENDING;
    case STEP_COMPARE:
    case STEP_WHOLE:
        return put_whole(builder, item);
    case STEP_OPEN:
        return put_open(builder, item);
    case STEP_CHUNK:
        return put_chunk(builder, request);
    case STEP_END:
        return put_end(builder, item);
    case STEP_NOTE:
        job_events_tell(builder->sender->job, item->note);
        if (!builder->sender->job->accepted)
            return VERDICT_DONE;
        stream_put(builder->stream, FRAME_NOTE, &(struct msg_frame_note){*item->note});
        return VERDICT_PENDING;
    default:
        sender_tally(builder->sender, &finish.tally);
        stream_put(builder->stream, FRAME_FINISH, &finish);
        return VERDICT_PENDING;
    }
}

bool frame_builder_send_data(struct frame_builder *builder, const struct request *request)
{
    struct msg_frame_chunk chunk = chunk_of(request);
    if (request->item->memory) {
        stream_seal(builder->stream, FRAME_CHUNK, &chunk, chunk.size);
        return true;
    }
    return stream_send_from(builder->stream, FRAME_CHUNK, &chunk, chunk.size,
                            request->item->spread->fd, chunk.offset);
}
