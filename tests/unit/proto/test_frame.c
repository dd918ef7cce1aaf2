#include "tests/unit/unit.h"

#include "proto/digest.h"
#include "proto/frame.h"

static struct buffer sample_frame(void)
{
    struct buffer bytes = {0};
    struct msg_frame_chunk chunk = {
        .id = 7, .offset = 1 << 20, .size = 4, .digest = digest_of("data", 4)};
    frame_encode(FRAME_CHUNK, &chunk, 4, &bytes);
    buffer_add(&bytes, "data", 4);
    return bytes;
}

TEST(a_frame_is_taken_only_when_it_is_whole)
{
    struct buffer bytes = sample_frame();
    struct arena arena = {0};
    struct error error;
    struct frame frame;
    size_t size;
    for (size_t have = 0; have <= bytes.size; have++) {
        assert_true(frame_decode((struct blob){bytes.data, have}, &frame, &size, &arena, &error));
        assert_int_equal(size, have < FRAME_HEADER ? FRAME_HEADER : bytes.size);
    }
    assert_true(frame.type == FRAME_CHUNK && frame.as.chunk.id == 7 &&
                frame.as.chunk.offset == 1 << 20);
    assert_memory_equal(frame.data.data, "data", 4);
    buffer_free(&bytes);
    arena_free(&arena);
}

TEST(no_flipped_bit_goes_unnoticed)
{
    struct buffer bytes = sample_frame();
    struct arena arena = {0};
    for (size_t bit = 0; bit < bytes.size * 8; bit++) {
        struct error error;
        struct frame frame;
        size_t size;
        bytes.data[bit / 8] ^= (uint8_t)(1 << bit % 8);
        if (frame_decode((struct blob){bytes.data, bytes.size}, &frame, &size, &arena, &error)) {
            assert_int_equal(size, bytes.size);
            assert_false(digest_equal(digest_of(frame.data.data, 4), frame.as.chunk.digest));
        }
        bytes.data[bit / 8] ^= (uint8_t)(1 << bit % 8);
    }
    buffer_free(&bytes);
    arena_free(&arena);
}

TEST(a_file_digest_ignores_order_but_not_place)
{
    struct digest a = digest_of("a", 1), b = digest_of("b", 1);
    struct digest forward = {0}, backward = {0}, swapped = {0};
    digest_add_chunk(&forward, 0, 1, a);
    digest_add_chunk(&forward, 1, 1, b);
    digest_add_chunk(&backward, 1, 1, b);
    digest_add_chunk(&backward, 0, 1, a);
    digest_add_chunk(&swapped, 0, 1, b);
    digest_add_chunk(&swapped, 1, 1, a);
    assert_true(digest_equal(forward, backward));
    assert_false(digest_equal(forward, swapped));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_frame_is_taken_only_when_it_is_whole),
        cmocka_unit_test(no_flipped_bit_goes_unnoticed),
        cmocka_unit_test(a_file_digest_ignores_order_but_not_place),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
