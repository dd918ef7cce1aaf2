#include "services/transfer/compress/block_reader.h"

#include <string.h>

void block_reader_free(struct block_reader *reader)
{
    ZSTD_freeDCtx(reader->heads_context);
    ZSTD_freeDCtx(reader->data_context);
    buffer_free(&reader->heads);
    buffer_free(&reader->data);
}

/* zstd also reads its own older formats, whose windows it does not limit. */
static bool start(ZSTD_DCtx **context, int window_log, struct blob bytes, struct error *error)
{
    struct cursor cursor = cursor_over(bytes.data, bytes.size);
    if (__builtin_bswap32((uint32_t)cursor_number(&cursor, 4)) != ZSTD_MAGICNUMBER)
        return error_set(error, FAULT_FAILED, "a block is corrupt: it is not in zstd's format");
    if (!*context && !(*context = ZSTD_createDCtx()))
        return error_set(error, FAULT_FAILED, "there is no memory to inflate a block");
    ZSTD_DCtx_reset(*context, ZSTD_reset_session_only);
    ZSTD_DCtx_setParameter(*context, ZSTD_d_windowLogMax, window_log);
    return true;
}

/* Replaces `*bytes` with what they inflate to, which is kept in `plain`. */
static bool inflate(ZSTD_DCtx *context, struct blob *bytes, size_t most, struct buffer *plain,
                    struct error *error)
{
    ZSTD_inBuffer in = {bytes->data, bytes->size, 0};
    /* zstd holds nothing back unless it has filled its output, so one spare byte tells. */
    ZSTD_outBuffer out = {buffer_room(plain, most + 1), most + 1, 0};
    while (in.pos < in.size && out.pos <= most) {
        size_t result = ZSTD_decompressStream(context, &out, &in);
        if (!result || ZSTD_isError(result))
            return error_set(error, FAULT_FAILED, "a block is corrupt: %s",
                             result ? ZSTD_getErrorName(result) : "it ends its context");
    }
    *bytes = (struct blob){plain->data, out.pos};
    return out.pos <= most ||
           error_set(error, FAULT_FAILED, "a block inflates past the limit of its size");
}

static bool inflate_data(struct block_reader *reader, bool fresh, struct blob *data,
                         struct error *error)
{
    if ((fresh || !reader->data_context) &&
        !start(&reader->data_context, BLOCK_DATA_WINDOW_LOG, *data, error))
        return false;
    return inflate(reader->data_context, data, LIMIT_CHUNK, &reader->data, error);
}

bool block_reader_open(struct block_reader *reader, const struct frame *block, struct error *error)
{
    const struct msg_frame_block *message = &block->as.block;
    struct blob heads = message->heads, data = block->data;
    if ((!reader->heads_context &&
         !start(&reader->heads_context, BLOCK_HEADS_WINDOW_LOG, heads, error)) ||
        !inflate(reader->heads_context, &heads, BLOCK_HEADS_MAX, &reader->heads, error) ||
        (message->compressed && !inflate_data(reader, message->fresh, &data, error)))
        return false;
    if (!digest_equal(block_digest(heads, data), message->digest))
        return error_set(error, FAULT_FAILED, "a block is corrupt");
    reader->next_head = cursor_over(heads.data, heads.size);
    reader->next_data = cursor_over(data.data, data.size);
    return true;
}

bool block_reader_has_more(const struct block_reader *reader)
{
    return reader->next_head.left != 0;
}

/* Puts the digest of `data` back, with `after` bytes of the message behind it. */
static struct blob with_digest(struct blob message, size_t after, struct blob data,
                               struct arena *arena)
{
    struct block_data_digest digest = block_data_digest(data);
    size_t before = message.size - after;
    uint8_t *whole = arena_alloc(arena, message.size + sizeof digest);
    memcpy(whole, message.data, before);
    memcpy(whole + before, &digest, sizeof digest);
    memcpy(whole + before + sizeof digest, message.data + before, after);
    return (struct blob){whole, message.size + sizeof digest};
}

bool block_reader_next(struct block_reader *reader, struct frame *frame, size_t *size,
                       struct arena *arena, struct error *error)
{
    struct cursor *head = &reader->next_head;
    uint64_t type = cursor_varint(head), fields = cursor_varint(head);
    uint64_t data = cursor_varint(head), place = cursor_varint(head);
    struct blob message = {cursor_take(head, fields), fields};
    frame->data = (struct blob){cursor_take(&reader->next_data, data), data};
    if (head->failed || reader->next_data.failed || place > fields + 1 || type == FRAME_BLOCK)
        return error_set(error, FAULT_FAILED, "a block is malformed");
    if (place)
        message = with_digest(message, place - 1, frame->data, arena);
    *size = FRAME_HEADER + message.size + data;
    return frame_decode_message(type, message, frame, arena, error);
}
