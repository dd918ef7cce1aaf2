#include "proto/frame.h"

#include <string.h>

#include "lib/base/cursor.h"
#include "proto/digest.h"
#include "proto/packed.h"

static const struct schema *(*const schemas[FRAME_TYPES])(void) = {
    [FRAME_UNKNOWN] = schema_nothing,
    [FRAME_JOB] = schema_frame_job,
    [FRAME_WELCOME] = schema_frame_welcome,
    [FRAME_PULSE] = schema_frame_pulse,
    [FRAME_RETIRE] = schema_frame_retire,
    [FRAME_OFFER] = schema_frame_offer,
    [FRAME_WHOLE] = schema_frame_whole,
    [FRAME_OPEN] = schema_frame_open,
    [FRAME_CHUNK] = schema_frame_chunk,
    [FRAME_END] = schema_frame_end,
    [FRAME_NOTE] = schema_frame_note,
    [FRAME_FINISH] = schema_frame_finish,
    [FRAME_REPLY] = schema_frame_reply,
    [FRAME_OUTCOME] = schema_frame_outcome,
    [FRAME_ATTRIBUTES] = schema_frame_attributes,
    [FRAME_BLOCK] = schema_frame_block,
    [FRAME_SURVEY] = schema_frame_survey,
    [FRAME_FINDINGS] = schema_frame_findings,
    [FRAME_FOLDER] = schema_frame_folder,
};

static void put_number(uint8_t *out, uint64_t value, size_t size)
{
    for (; size--; value >>= 8)
        out[size] = (uint8_t)value;
}

void frame_encode(enum frame_type type, const void *message, size_t data_size, struct buffer *out)
{
    size_t start = out->size;
    buffer_room(out, FRAME_HEADER);
    out->size += FRAME_HEADER;
    packed_encode(schemas[type](), message, out);
    uint8_t *header = out->data + start;
    size_t fields = out->size - start - FRAME_HEADER;
    put_number(header, type, 1);
    put_number(header + 1, fields, 3);
    put_number(header + 4, data_size, 4);
    put_number(header + 8, digest_of(header, 8).low, 4);
    put_number(header + 12, digest_of(header + FRAME_HEADER, fields).low, 8);
}

bool frame_decode(struct blob bytes, struct frame *frame, size_t *size, struct arena *arena,
                  struct error *error)
{
    struct cursor cursor = cursor_over(bytes.data, bytes.size);
    uint64_t type = cursor_number(&cursor, 1), fields = cursor_number(&cursor, 3);
    uint64_t data = cursor_number(&cursor, 4), header_check = cursor_number(&cursor, 4);
    uint64_t fields_check = cursor_number(&cursor, 8);
    *size = FRAME_HEADER;
    if (cursor.failed)
        return true;
    /* The lengths have a check of their own, or a damaged one would be waited for. */
    if (header_check != (uint32_t)digest_of(bytes.data, 8).low)
        return error_set(error, FAULT_FAILED, "a frame's header is corrupt");
    if (fields > LIMIT_FIELDS || data > LIMIT_CHUNK)
        return error_set(error, FAULT_FAILED, "a frame is over the limit of its size");
    *size += fields + data;
    struct blob message = {cursor_take(&cursor, fields), fields};
    frame->data = (struct blob){cursor_take(&cursor, data), data};
    if (cursor.failed)
        return true;
    if (fields_check != digest_of(message.data, message.size).low)
        return error_set(error, FAULT_FAILED, "a frame is corrupt");
    return frame_decode_message(type, message, frame, arena, error);
}

bool frame_decode_message(uint64_t type, struct blob message, struct frame *frame,
                          struct arena *arena, struct error *error)
{
    frame->type = type < FRAME_TYPES ? (enum frame_type)type : FRAME_UNKNOWN;
    return packed_decode(schemas[frame->type](), message, &frame->as, arena, error) ||
           error_wrap(error, "a frame is malformed");
}
