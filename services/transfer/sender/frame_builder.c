#include "services/transfer/sender/frame_builder.h"

#include <string.h>
#include <unistd.h>

#include "proto/digest.h"
#include "services/transfer/delta/rounds.h"
#include "services/transfer/disk/read_ahead.h"
#include "services/transfer/job/job_events.h"
#include "services/transfer/sender/dispatch.h"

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
    return (struct msg_frame_whole){.id = item->id,
                                    .entry = item->entry,
                                    .replace = item->replace,
                                    .fresh = item->fresh,
                                    .alone = item->alone};
}

/* The job must not end before such a warning is told. */
static bool has_warned(const struct frame_builder *builder, const struct item *item)
{
    return item->warned || builder->sender->told_of_acl;
}

static enum verdict put_attributes_ahead(struct frame_builder *builder, struct msg_entry *entry)
{
    struct blob all = entry->xattrs;
    size_t most = builder->sender->scheduler.options.chunk_size;
    for (size_t at = 0, size; at < all.size; at += size) {
        size = all.size - at < most ? all.size - at : most;
        builder->broken = builder->broken || !builder->pace(builder->stream->owner, size);
        if (builder->broken)
            return VERDICT_FAILED;
        struct msg_frame_attributes piece = {at, all.size, digest_of(all.data + at, size)};
        memcpy(stream_reserve(builder->stream, FRAME_ATTRIBUTES, &piece, size), all.data + at,
               size);
        stream_seal(builder->stream, FRAME_ATTRIBUTES, &piece, size);
    }
    entry->xattrs = (struct blob){0};
    entry->xattrs_ahead = true;
    buffer_free(&builder->reader.xattrs.values);
    return VERDICT_DONE;
}

static enum verdict add_attributes(struct frame_builder *builder, struct item *item, int fd,
                                   struct msg_entry *entry)
{
    const struct reader *reader = &builder->reader;
    builder->reader.has_mac = builder->sender->has_mac;
    enum verdict verdict = reader_attributes(&builder->reader, item, fd, entry);
    if (verdict != VERDICT_DONE)
        return verdict;
    if (reader->error.fault && !item->warned) {
        item->warned = true;
        dispatch_warn(builder->sender, item, reader->error.text);
    }
    if (reader->xattrs.has_acl && !entry->acl.size &&
        !atomic_exchange(&builder->sender->told_of_acl, true))
        dispatch_warn(
            builder->sender, item,
            "ACLs are not copied, here or in later files, without --acls; each copy's mode "
            "gives nobody "
            "more than its ACL did");
    return entry->xattrs.size > LIMIT_XATTRS ? put_attributes_ahead(builder, entry) : VERDICT_DONE;
}

/* The file is opened only if its size is in doubt, or if the receiver may update a copy from the
 * offer alone. */
static enum verdict put_offer(struct frame_builder *builder, struct item *item)
{
    bool updates = builder->sender->job->request.overwrite;
    int fd = -1;
    enum verdict verdict = VERDICT_DONE;
    if (item->entry.type == ENTRY_FILE && !item->memory &&
        (updates || item->no_blocks || item->unsized))
        verdict = reader_open(&builder->reader, item, READER_STAT, &fd);
    struct msg_frame_offer offer = {.entry = entry_of(builder, item)};
    if (fd >= 0 && updates)
        verdict = add_attributes(builder, item, fd, &offer.entry);
    else if (verdict == VERDICT_DONE && updates)
        verdict = reader_link_owner(&builder->reader, item, &offer.entry);
    if (fd >= 0 && reader_writers(&builder->reader, item, fd) == DISK_WRITER)
        item->had_writer = true;
    if (fd >= 0)
        close(fd);
    if (verdict != VERDICT_DONE)
        return verdict;
    stream_put(builder->stream, FRAME_OFFER, &offer);
    return VERDICT_PENDING;
}

static enum verdict put_small_file(struct frame_builder *builder, struct item *item, int fd)
{
    struct msg_frame_whole whole = whole_of(item);
    size_t size = whole.entry.size;
    if (size > LIMIT_CHUNK) {
        error_fail(&builder->reader.error, CAUSE_CHANGED,
                   "the source grew while it was being sent");
        return VERDICT_CHANGED;
    }
    enum verdict verdict = add_attributes(builder, item, fd, &whole.entry);
    if (verdict != VERDICT_DONE)
        return verdict;
    if (item->alone && has_warned(builder, item))
        return VERDICT_CHANGED;
    uint8_t *data = stream_reserve(builder->stream, FRAME_WHOLE, &whole, size + 1);
    verdict = reader_read_all(&builder->reader, item, fd, data);
    if (verdict != VERDICT_DONE)
        return verdict;
    whole.digest = digest_of(data, size);
    struct manifest_hasher *hasher = manifest_hash_begin(builder->sender->job->manifest);
    manifest_hash_add(hasher, data, size);
    item->hash = manifest_hash_end(hasher);
    if (item->step == STEP_COMPARE)
        stream_put(builder->stream, FRAME_OFFER,
                   &(struct msg_frame_offer){
                       .entry = whole.entry, .has_digest = true, .digest = whole.digest});
    else
        stream_seal(builder->stream, FRAME_WHOLE, &whole, size);
    return VERDICT_PENDING;
}

static enum verdict open_and_put(struct frame_builder *builder, struct item *item,
                                 enum reader_look look)
{
    int fd;
    enum verdict verdict = reader_open(&builder->reader, item, look, &fd);
    if (verdict == VERDICT_DONE) {
        verdict = put_small_file(builder, item, fd);
        close(fd);
    }
    return verdict;
}

static enum verdict put_whole(struct frame_builder *builder, struct item *item)
{
    /* Nearly every file is still as the walk saw it, which saves an fstat. */
    if (item->entry.type == ENTRY_FILE)
        return open_and_put(builder, item, READER_AS_SEEN) == VERDICT_PENDING
                   ? VERDICT_PENDING
                   : open_and_put(builder, item, READER_STAT);
    struct msg_frame_whole whole = whole_of(item);
    whole.digest = digest_of("", 0);
    enum verdict verdict = reader_link_owner(&builder->reader, item, &whole.entry);
    if (item->entry.type == ENTRY_FOLDER)
        verdict = add_attributes(builder, item, -1, &whole.entry);
    if (verdict != VERDICT_DONE)
        return verdict;
    stream_put(builder->stream, FRAME_WHOLE, &whole);
    return VERDICT_PENDING;
}

/* Says which version of the file a partial copy was made from. A snapshot is never resumed, and a
 * part that was read beside a writer must not pass for one that was not. */
static struct digest version_of(const struct item *item)
{
    struct digest version = item->unsized ? (struct digest){0} : item->fingerprint;
    version.low ^= item->file->may_change;
    return version;
}

/* Whether all of a large file is read into its `sum`, even what the receiver has already. */
static bool is_summed(const struct frame_builder *builder, const struct open_file *file)
{
    const struct job *job = builder->sender->job;
    return file->reread || job->request.options.verify || job->fanout;
}

static enum verdict put_open(struct frame_builder *builder, struct item *item)
{
    struct open_file *file = item->file;
    if (!item->memory && file->fd < 0) {
        enum verdict verdict = reader_open(&builder->reader, item, READER_MEASURE, &file->fd);
        if (verdict != VERDICT_DONE)
            return verdict;
        file->may_change =
            item->had_writer || reader_writers(&builder->reader, item, file->fd) != DISK_NO_WRITER;
        file->reread = file->may_change || builder->sender->job->manifest;
        reader_begin(&builder->reader, item);
    }
    stream_put(builder->stream, FRAME_OPEN,
               &(struct msg_frame_open){.id = item->id,
                                        .slot = file->slot,
                                        .entry = entry_of(builder, item),
                                        .replace = item->replace,
                                        .compare = file->compare,
                                        .source = version_of(item),
                                        .recheck = is_summed(builder, file),
                                        .alone = item->alone});
    return VERDICT_PENDING;
}

static enum verdict put_end(struct frame_builder *builder, struct item *item)
{
    const struct open_file *file = item->file;
    struct msg_frame_end end = {.id = item->id,
                                .slot = file->slot,
                                .entry = entry_of(builder, item),
                                .digest = file->digest,
                                .sum = file->sum,
                                .abandon = file->failure.verdict != VERDICT_DONE,
                                .keep = file->failure.verdict != VERDICT_CHANGED};
    enum verdict verdict = VERDICT_DONE;
    if (!end.abandon && !item->memory)
        verdict = add_attributes(builder, item, file->fd, &end.entry);
    if (!end.abandon && !item->memory && verdict == VERDICT_DONE)
        verdict = reader_check_end(&builder->reader, item);
    if (verdict != VERDICT_DONE)
        return verdict;
    if (!end.abandon)
        read_ahead_finish(file->ahead);
    if (item->alone && has_warned(builder, item))
        item->alone = false;
    end.alone = item->alone;
    stream_put(builder->stream, FRAME_END, &end);
    return VERDICT_PENDING;
}

static enum verdict try_opening(struct frame_builder *builder, struct item *item)
{
    int fd;
    enum verdict verdict = reader_open(&builder->reader, item, READER_AS_SEEN, &fd);
    if (verdict == VERDICT_DONE)
        close(fd);
    return verdict == VERDICT_FAILED ? VERDICT_FAILED : VERDICT_DONE;
}

static struct msg_frame_chunk chunk_of(const struct request *request)
{
    return (struct msg_frame_chunk){request->item->id, request->item->file->slot,
                                    request->kind,     request->offset,
                                    request->size,     request->digest};
}

static void hash_chunk(const struct frame_builder *builder, struct request *request,
                       const uint8_t *data)
{
    const struct item *item = request->item;
    request->sum = (struct digest){0};
    if (is_summed(builder, item->file))
        source_sum(&request->sum, data, request->size, request->offset);
    /* These are the holes of a file system that is not trusted to say where they are. */
    if (!item->memory && item->entry.sparse && !item->file->in_order &&
        source_is_zeros(data, request->size))
        request->kind = CHUNK_HOLE;
    request->digest =
        request->kind == CHUNK_HOLE ? (struct digest){0} : digest_of(data, request->size);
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
            verdict =
                reader_read(&builder->reader, item, item->file->fd, data, chunk.offset, chunk.size);
        if (verdict != VERDICT_DONE)
            return verdict;
        hash_chunk(builder, request, data);
        chunk = chunk_of(request);
    }
    if (request->kind != CHUNK_DATA)
        stream_put(builder->stream, FRAME_CHUNK, &chunk);
    return VERDICT_PENDING;
}

/* Reads into `bytes`, which stands for the excerpt, the parts of it that the round needs. */
static enum verdict read_for_round(struct reader *reader, const struct request *request,
                                   struct excerpt excerpt, uint8_t *bytes)
{
    const struct item *item = request->item;
    uint64_t margin = rounds_margin(request->kind), at = excerpt.offset;
    enum verdict verdict = VERDICT_DONE;
    for (struct msg_range gap = {0};
         verdict == VERDICT_DONE && rounds_next_gap(&request->found, request->size, &gap);) {
        uint64_t start = request->offset + gap.start, end = request->offset + gap.end + margin;
        start = start > at + margin ? start - margin : at;
        at = end < excerpt.offset + excerpt.size ? end : excerpt.offset + excerpt.size;
        if (at > start)
            verdict = reader_read(reader, item, item->file->fd, bytes + (start - excerpt.offset),
                                  start, at - start);
    }
    return verdict;
}

/* Each round reads anew, so that nothing of the chunk is held in between. Once some of it is found,
 * it keeps the digest of its last whole reading, which the receiver checks. */
static enum verdict put_round(struct frame_builder *builder, struct request *request)
{
    const struct item *item = request->item;
    struct reader *reader = &builder->reader;
    uint64_t margin = rounds_margin(request->kind), end = request->offset + request->size + margin;
    uint64_t start = request->offset > margin ? request->offset - margin : 0;
    end = end < item->entry.size ? end : item->entry.size;
    uint8_t *bytes = buffer_room(&reader->scratch, end - start);
    struct excerpt excerpt = {bytes, start, end - start, end == item->entry.size};
    enum verdict verdict = read_for_round(reader, request, excerpt, bytes);
    if (verdict != VERDICT_DONE)
        return verdict;
    if (!request->found.count)
        hash_chunk(builder, request, bytes + (request->offset - start));
    struct msg_frame_chunk chunk = chunk_of(request);
    struct buffer data = {0};
    if (request->kind != CHUNK_HOLE && !item->file->compare)
        rounds_encode(&chunk, excerpt, &request->found, &data);
    uint8_t *room = stream_reserve(builder->stream, FRAME_CHUNK, &chunk, data.size);
    if (data.size)
        memcpy(room, data.data, data.size);
    stream_seal(builder->stream, FRAME_CHUNK, &chunk, data.size);
    buffer_free(&data);
    return VERDICT_PENDING;
}

enum verdict frame_builder_put(struct frame_builder *builder, struct request *request)
{
    struct item *item = request->item;
    struct msg_frame_finish finish;
    switch (request->step) {
    case STEP_OFFER:
        return put_offer(builder, item);
    case STEP_COMPARE:
    case STEP_WHOLE:
        return put_whole(builder, item);
    case STEP_OPEN:
        return put_open(builder, item);
    case STEP_CHUNK:
        return request->kind >= CHUNK_FIND ? put_round(builder, request)
                                           : put_chunk(builder, request);
    case STEP_REREAD:
        return reader_reread(&builder->reader, item);
    case STEP_END:
        return put_end(builder, item);
    case STEP_PLAN:
        return try_opening(builder, item);
    case STEP_SURVEY:
        stream_put(builder->stream, FRAME_SURVEY, &builder->sender->question.request);
        return VERDICT_PENDING;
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
    if (request->kind == CHUNK_PATCH)
        return true;
    struct msg_frame_chunk chunk = chunk_of(request);
    read_turn_end(&builder->sender->turn, builder);
    if (request->item->memory) {
        stream_seal(builder->stream, FRAME_CHUNK, &chunk, chunk.size);
        return true;
    }
    /* The kernel would send what the file holds by then, and not what was hashed. */
    if (request->item->file->may_change || builder->sender->job->fanout) {
        stream_seal(builder->stream, FRAME_CHUNK, &chunk, chunk.size);
        return stream_flush(builder->stream);
    }
    return stream_send_from(builder->stream, FRAME_CHUNK, &chunk, chunk.size,
                            request->item->file->fd, chunk.offset);
}
