/* A stream's frames: as they are, and with their checks made right, as a lying peer would. */
#include <endian.h>

#include "lib/base/cursor.h"
#include "proto/digest.h"
#include "proto/frame.h"
#include "tests/fuzz/messages.h"

static void seed(enum frame_type type, const struct schema *schema)
{
    struct arena arena = {0};
    struct buffer frame = {0};
    frame_encode(type, messages_sample(schema, &arena), 4, &frame);
    buffer_add(&frame, "data", 4);
    fuzz_seed(frame.data, frame.size);
    buffer_free(&frame);
    arena_free(&arena);
}

void fuzz_seeds(void)
{
    seed(FRAME_JOB, schema_frame_job());
    seed(FRAME_WELCOME, schema_frame_welcome());
    seed(FRAME_PULSE, schema_frame_pulse());
    seed(FRAME_OPEN, schema_frame_open());
    seed(FRAME_CHUNK, schema_frame_chunk());
    seed(FRAME_REPLY, schema_frame_reply());
}

static void seal(uint8_t *frame, size_t size)
{
    struct cursor cursor = cursor_over(frame + 1, 3);
    size_t fields = cursor_number(&cursor, 3);
    uint32_t header_check = htobe32((uint32_t)digest_of(frame, 8).low);
    memcpy(frame + 8, &header_check, sizeof header_check);
    if (fields > size - FRAME_HEADER)
        return;
    uint64_t fields_check = htobe64(digest_of(frame + FRAME_HEADER, fields).low);
    memcpy(frame + 12, &fields_check, sizeof fields_check);
}

static void decode(const uint8_t *bytes, size_t size, struct arena *arena)
{
    struct frame frame;
    struct error error;
    size_t length;
    if (!frame_decode((struct blob){bytes, size}, &frame, &length, arena, &error))
        return;
    fuzz_assert(length >= FRAME_HEADER && length <= FRAME_MAX);
    if (length <= size)
        fuzz_assert(frame.type < FRAME_TYPES && frame.data.data >= bytes + FRAME_HEADER &&
                    frame.data.data + frame.data.size == bytes + length);
}

void fuzz_one(const uint8_t *bytes, size_t size, struct arena *arena)
{
    decode(bytes, size, arena);
    if (size < FRAME_HEADER)
        return;
    uint8_t *sealed = memcpy(arena_alloc(arena, size), bytes, size);
    seal(sealed, size);
    decode(sealed, size, arena);
}
