#include "lib/base/buffer.h"
#include "lib/base/cursor.h"
#include "tests/unit/unit.h"

TEST(a_read_past_the_end_fails_for_good)
{
    struct cursor cursor = cursor_over("\1\2\3", 3);
    uint8_t out[2] = {9, 9};
    assert_int_equal(cursor_number(&cursor, 2), 0x0102);
    assert_false(cursor.failed);
    cursor_copy(&cursor, out, 2);
    assert_true(cursor.failed && !out[0] && !out[1]);
    assert_int_equal(cursor_number(&cursor, 1), 0);
    assert_true(cursor.failed);
}

TEST(varints_of_every_width_come_back)
{
    for (unsigned bit = 0; bit < 64; bit++) {
        struct buffer buffer = {0};
        buffer_add_varint(&buffer, 1ull << bit);
        buffer_add_varint(&buffer, UINT64_MAX >> bit);
        struct cursor cursor = cursor_over(buffer.data, buffer.size);
        assert_true(cursor_varint(&cursor) == 1ull << bit);
        assert_true(cursor_varint(&cursor) == UINT64_MAX >> bit);
        assert_true(!cursor.failed && !cursor.left);
        buffer_free(&buffer);
    }
}

TEST(a_varint_over_64_bits_fails)
{
    struct cursor endless = cursor_over("\x80\x80\x80\x80\x80\x80\x80\x80\x80\x80\x01", 11);
    struct cursor wide = cursor_over("\x81\x80\x80\x80\x80\x80\x80\x80\x80\x02", 10);
    assert_true(cursor_varint(&endless) == 0 && endless.failed);
    assert_true(cursor_varint(&wide) == 0 && wide.failed);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_read_past_the_end_fails_for_good),
        cmocka_unit_test(varints_of_every_width_come_back),
        cmocka_unit_test(a_varint_over_64_bits_fails),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
