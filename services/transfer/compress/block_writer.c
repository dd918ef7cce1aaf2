#include "services/transfer/compress/block_writer.h"

#include <string.h>

#include "lib/base/cursor.h"

/* Setting zstd up takes longer than sending this much. */
#define FIRST_BLOCK_AFTER 4096
/* Less than this would not pay for a block's own header. */
#define RUN_MIN 96
/* A frame with this much data has a trial of its own, and is not copied if it fails. */
#define LARGE_DATA ((size_t)32 << 10)
#define MESSAGE_MAX (BLOCK_HEADS_MAX / 2)
#define TRIAL_SLICES 16
#define TRIAL_SLICE 512
#define TRIAL_SIZE ((size_t)TRIAL_SLICES * TRIAL_SLICE)
#define TRIAL_PERCENT 97
/* Data this short may compress only with the context, which a trial does not have. */
#define TRIAL_DATA_MIN 2048
#define HEADS_LEVEL 5
#define HEADS_TABLE_LOG 15
/* From this level on, zstd's own tables would take tens of MiB for each stream. */
#define LARGE_TABLES_LEVEL 9
#define DATA_TABLE_LOG 20
#define LEAN_WINDOW_LOG 19
#define LEAN_TABLE_LOG 16

_Static_assert(ZSTD_COMPRESSBOUND(BLOCK_HEADS_MAX) + 64 <= LIMIT_FIELDS, "heads fit a message");

/* A frame that frame_encode made. */
struct parts {
    uint64_t type;
    struct blob message, data;
    size_t size;
};

static struct parts parts_of(const uint8_t *frame)
{
    struct cursor cursor = cursor_over(frame, FRAME_HEADER);
    struct parts parts = {.type = cursor_number(&cursor, 1)};
    parts.message = (struct blob){frame + FRAME_HEADER, cursor_number(&cursor, 3)};
    parts.data = (struct blob){parts.message.data + parts.message.size, cursor_number(&cursor, 4)};
    parts.size = FRAME_HEADER + parts.message.size + parts.data.size;
    return parts;
}

static struct blob blob_of(const struct buffer *buffer)
{
    return (struct blob){buffer->data, buffer->size};
}

static void free_data_context(struct block_writer *writer)
{
    ZSTD_freeCCtx(writer->data_context);
    writer->data_context = NULL;
    writer->data_level = 0;
}

void block_writer_free(struct block_writer *writer)
{
    free_data_context(writer);
    ZSTD_freeCCtx(writer->heads_context);
    ZSTD_freeCCtx(writer->trial_context);
    buffer_free(&writer->heads);
    buffer_free(&writer->data);
    buffer_free(&writer->small_heads);
    buffer_free(&writer->small_data);
    buffer_free(&writer->out);
}

bool block_writer_try(struct block_writer *writer, struct blob data)
{
    uint8_t sample[TRIAL_SIZE], small[TRIAL_SIZE];
    if (data.size > TRIAL_SIZE) {
        size_t stride = (data.size - TRIAL_SLICE) / (TRIAL_SLICES - 1);
        for (size_t i = 0; i < TRIAL_SLICES; i++)
            memcpy(sample + i * TRIAL_SLICE, data.data + i * stride, TRIAL_SLICE);
        data = (struct blob){sample, TRIAL_SIZE};
    }
    if (!writer->trial_context && !(writer->trial_context = ZSTD_createCCtx()))
        return false;
    size_t size =
        ZSTD_compressCCtx(writer->trial_context, small, sizeof small, data.data, data.size, 1);
    return !ZSTD_isError(size) && size * 100 < data.size * TRIAL_PERCENT;
}

/* A `table_log` of 0 leaves the tables to the level. */
static ZSTD_CCtx *new_context(int level, int window_log, int table_log)
{
    ZSTD_CCtx *context = ZSTD_createCCtx();
    if (context) {
        ZSTD_CCtx_setParameter(context, ZSTD_c_compressionLevel, level);
        ZSTD_CCtx_setParameter(context, ZSTD_c_windowLog, window_log);
        ZSTD_CCtx_setParameter(context, ZSTD_c_hashLog, table_log);
        ZSTD_CCtx_setParameter(context, ZSTD_c_chainLog, table_log);
    }
    return context;
}

/* Fails if the result would be over `most`; the context is then of no more use. */
static bool compress(ZSTD_CCtx *context, const struct buffer *plain, size_t most,
                     struct buffer *small)
{
    small->size = 0;
    ZSTD_inBuffer in = {plain->data, plain->size, 0};
    ZSTD_outBuffer out = {buffer_room(small, most), most, 0};
    if (!context || ZSTD_compressStream2(context, &out, &in, ZSTD_e_flush) != 0)
        return false;
    small->size = out.pos;
    return true;
}

static bool compress_heads(struct block_writer *writer)
{
    if (!writer->heads_context)
        writer->heads_context = new_context(HEADS_LEVEL, BLOCK_HEADS_WINDOW_LOG, HEADS_TABLE_LOG);
    writer->failed = !compress(writer->heads_context, &writer->heads,
                               ZSTD_COMPRESSBOUND(BLOCK_HEADS_MAX), &writer->small_heads);
    return !writer->failed;
}

/* zstd keeps one level for the life of a context, so a new level starts a new one. */
static bool compress_data(struct block_writer *writer, int level, bool *fresh)
{
    *fresh = level != writer->data_level;
    if (*fresh) {
        free_data_context(writer);
        writer->data_context = writer->lean
                                   ? new_context(level, LEAN_WINDOW_LOG, LEAN_TABLE_LOG)
                                   : new_context(level, BLOCK_DATA_WINDOW_LOG,
                                                 level >= LARGE_TABLES_LEVEL ? DATA_TABLE_LOG : 0);
        /* The lower levels forget most of their window without it. */
        if (writer->data_context)
            ZSTD_CCtx_setParameter(writer->data_context, ZSTD_c_enableLongDistanceMatching, 1);
    }
    bool ok = compress(writer->data_context, &writer->data, LIMIT_CHUNK, &writer->small_data);
    writer->data_level = ok ? level : 0;
    return ok;
}

static const uint8_t *find_digest(const struct parts *frame)
{
    struct block_data_digest digest = block_data_digest(frame->data);
    for (size_t end = frame->message.size; end >= sizeof digest; end--) {
        const uint8_t *place = frame->message.data + end - sizeof digest;
        if (memcmp(place, &digest, sizeof digest) == 0)
            return place;
    }
    return NULL;
}

static void add_frame(struct block_writer *writer, const struct parts *frame)
{
    struct blob message = frame->message;
    const uint8_t *found = find_digest(frame);
    size_t before = found ? (size_t)(found - message.data) : message.size;
    size_t cut = found ? sizeof(struct block_data_digest) : 0;
    buffer_add_varint(&writer->heads, frame->type);
    buffer_add_varint(&writer->heads, message.size - cut);
    buffer_add_varint(&writer->heads, frame->data.size);
    /* From the end, where it is the same in every frame of a type. */
    buffer_add_varint(&writer->heads, found ? 1 + message.size - cut - before : 0);
    buffer_add(&writer->heads, message.data, before);
    buffer_add(&writer->heads, message.data + before + cut, message.size - before - cut);
    buffer_add(&writer->data, frame->data.data, frame->data.size);
}

/* Returns the size of the frames that it took, and sets `*passed` if one has passed a trial. */
static size_t gather(struct block_writer *writer, struct blob frames, bool *passed)
{
    size_t taken = 0;
    writer->heads.size = writer->data.size = 0;
    while (taken < frames.size) {
        struct parts frame = parts_of(frames.data + taken);
        bool large = frame.data.size >= LARGE_DATA;
        if (frame.message.size > MESSAGE_MAX ||
            writer->heads.size + FRAME_HEADER + frame.message.size > BLOCK_HEADS_MAX ||
            writer->data.size + frame.data.size > LIMIT_CHUNK ||
            (large && !block_writer_try(writer, frame.data)))
            break;
        *passed = *passed || large;
        add_frame(writer, &frame);
        taken += frame.size;
    }
    return taken;
}

static struct blob seal(struct block_writer *writer, int level, bool passed)
{
    struct blob data = blob_of(&writer->data);
    struct msg_frame_block block = {.heads = blob_of(&writer->small_heads),
                                    .digest = block_digest(blob_of(&writer->heads), data)};
    bool worth =
        data.size && (passed || data.size < TRIAL_DATA_MIN || block_writer_try(writer, data));
    block.probe = writer->is_probe && writer->is_probe(writer->owner, data.size);
    block.compressed = worth && !block.probe && compress_data(writer, level, &block.fresh);
    if (block.compressed)
        data = blob_of(&writer->small_data);
    writer->out.size = 0;
    frame_encode(FRAME_BLOCK, &block, data.size, &writer->out);
    buffer_add(&writer->out, data.data, data.size);
    return blob_of(&writer->out);
}

static struct blob take(struct blob *frames, size_t size)
{
    struct blob front = {frames->data, size};
    *frames = (struct blob){frames->data + size, frames->size - size};
    return front;
}

struct blob block_writer_next(struct block_writer *writer, struct blob *frames, int level)
{
    if (!level)
        free_data_context(writer);
    if (writer->offered < FIRST_BLOCK_AFTER)
        writer->offered += frames->size;
    if (!level || writer->failed || writer->offered < FIRST_BLOCK_AFTER)
        return take(frames, frames->size);
    bool passed = false;
    size_t size = gather(writer, *frames, &passed);
    struct blob run = take(frames, size ? size : parts_of(frames->data).size);
    return size >= RUN_MIN && compress_heads(writer) ? seal(writer, level, passed) : run;
}
