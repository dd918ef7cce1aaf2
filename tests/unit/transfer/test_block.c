#include "tests/unit/unit.h"

#include <stdlib.h>

#include "services/transfer/compress/block_reader.h"
#include "services/transfer/compress/block_writer.h"

static void add_chunk(struct buffer *frames, size_t size, uint32_t alphabet, uint64_t *seed)
{
    uint8_t *data = malloc(size + 1);
    for (size_t i = 0; i < size; i++)
        data[i] = (uint8_t)unit_random(seed, alphabet);
    struct msg_frame_chunk chunk = {.id = 1, .size = size, .digest = digest_of(data, size)};
    frame_encode(FRAME_CHUNK, &chunk, size, frames);
    buffer_add(frames, data, size);
    free(data);
}

static void put_back(const struct frame *frame, struct buffer *frames)
{
    frame_encode(frame->type, &frame->as, frame->data.size, frames);
    buffer_add(frames, frame->data.data, frame->data.size);
}

/* Appends the frames that `wire` stands for, as they would be without blocks. */
static bool read_all(struct block_reader *reader, struct blob wire, struct buffer *frames,
                     struct error *error)
{
    struct arena arena = {0};
    struct frame frame;
    bool ok = true;
    for (size_t at = 0, size, inner; ok && at < wire.size; at += size) {
        ok = frame_decode((struct blob){wire.data + at, wire.size - at}, &frame, &size, &arena,
                          error);
        if (ok && frame.type != FRAME_BLOCK)
            put_back(&frame, frames);
        else
            ok = ok && block_reader_open(reader, &frame, error);
        while (ok && block_reader_has_more(reader)) {
            ok = block_reader_next(reader, &frame, &inner, &arena, error);
            if (ok)
                put_back(&frame, frames);
        }
    }
    arena_free(&arena);
    return ok;
}

static void write_all(struct block_writer *writer, const struct buffer *frames, int level,
                      struct buffer *wire)
{
    for (struct blob rest = {frames->data, frames->size}; rest.size;) {
        struct blob next = block_writer_next(writer, &rest, level);
        buffer_add(wire, next.data, next.size);
    }
}

TEST(any_frames_at_any_levels_come_out_as_they_went_in)
{
    static const uint32_t sizes[] = {1, 100, 5000, 40000, LIMIT_CHUNK + 1};
    uint64_t seed = 1;
    struct block_writer writer = {0};
    struct block_reader reader = {0};
    struct buffer frames = {0}, wire = {0}, back = {0};
    struct error error;
    for (int round = 0, level = 1; round < 60; round++) {
        frames.size = wire.size = back.size = 0;
        level = unit_random(&seed, 3) ? level : (int)unit_random(&seed, 4);
        for (uint32_t count = 1 + unit_random(&seed, 6); count--;)
            add_chunk(&frames, unit_random(&seed, sizes[unit_random(&seed, 5)]),
                      unit_random(&seed, 2) ? 4 : 256, &seed);
        write_all(&writer, &frames, level, &wire);
        assert_true(read_all(&reader, (struct blob){wire.data, wire.size}, &back, &error));
        assert_int_equal(back.size, frames.size);
        assert_memory_equal(back.data, frames.data, frames.size);
    }
    block_writer_free(&writer);
    block_reader_free(&reader);
    buffer_free(&frames);
    buffer_free(&wire);
    buffer_free(&back);
}

TEST(footage_is_not_copied)
{
    uint64_t seed = 2;
    struct block_writer writer = {0};
    struct buffer frames = {0};
    add_chunk(&frames, LIMIT_CHUNK, 256, &seed);
    struct blob rest = {frames.data, frames.size}, next = block_writer_next(&writer, &rest, 5);
    assert_ptr_equal(next.data, frames.data);
    assert_int_equal(next.size, frames.size);
    assert_null(writer.data_context);
    block_writer_free(&writer);
    buffer_free(&frames);
}

TEST(small_files_cost_no_header_and_no_digest_and_damage_is_still_found)
{
    uint64_t seed = 3;
    struct block_writer writer = {0};
    struct buffer frames = {0}, wire = {0}, back = {0};
    struct error error;
    for (int i = 0; i < 200; i++)
        add_chunk(&frames, 20, 256, &seed);
    write_all(&writer, &frames, 5, &wire);
    assert_in_range(wire.size, 200 * 20, 200 * 21);
    for (size_t at = 0; at < wire.size; at += at < 128 ? 1 : 97) {
        struct block_reader reader = {0};
        wire.data[at] ^= 1;
        assert_false(read_all(&reader, (struct blob){wire.data, wire.size}, &back, &error));
        assert_int_equal(back.size, 0);
        wire.data[at] ^= 1;
        block_reader_free(&reader);
    }
    block_writer_free(&writer);
    buffer_free(&frames);
    buffer_free(&wire);
}

static struct blob zeros(size_t size, int window_log, uint8_t *out, size_t room)
{
    ZSTD_CCtx *context = ZSTD_createCCtx();
    uint8_t *plain = calloc(size + 1, 1);
    ZSTD_outBuffer small = {out, room, 0};
    ZSTD_CCtx_setParameter(context, ZSTD_c_windowLog, window_log);
    assert_int_equal(
        ZSTD_compressStream2(context, &small, &(ZSTD_inBuffer){plain, size, 0}, ZSTD_e_flush), 0);
    ZSTD_freeCCtx(context);
    free(plain);
    return (struct blob){out, small.pos};
}

TEST(a_block_past_a_limit_is_refused)
{
    static const struct {
        size_t heads, data;
        int heads_log, data_log;
        const char *error;
    } cases[] = {
        {BLOCK_HEADS_MAX + 1, 1, 18, 23, "past the limit"},
        {4, LIMIT_CHUNK + 1, 18, 23, "past the limit"},
        {4, 16 << 20, 18, 23, "past the limit"},
        {4, 1, 19, 23, "too much memory"},
        {4, 1, 18, 24, "too much memory"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        uint8_t heads[256], data[4096];
        struct block_reader reader = {0};
        struct error error;
        struct frame block = {.data = zeros(cases[i].data, cases[i].data_log, data, sizeof data)};
        block.as.block = (struct msg_frame_block){
            .compressed = true,
            .heads = zeros(cases[i].heads, cases[i].heads_log, heads, sizeof heads)};
        assert_false(block_reader_open(&reader, &block, &error));
        assert_contains(error.text, cases[i].error);
        assert_true(reader.data.capacity <= LIMIT_CHUNK + 1);
        block_reader_free(&reader);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_frames_at_any_levels_come_out_as_they_went_in),
        cmocka_unit_test(footage_is_not_copied),
        cmocka_unit_test(small_files_cost_no_header_and_no_digest_and_damage_is_still_found),
        cmocka_unit_test(a_block_past_a_limit_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
