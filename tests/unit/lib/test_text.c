#include "lib/base/memory.h"
#include "lib/base/text.h"
#include "lib/os/random.h"
#include "proto/jsonform.h"
#include "tests/unit/unit.h"

static struct arena arena;

TEST(printable_text_cannot_steer_a_terminal)
{
    static const char *const rows[][2] = {
        {"caf\xc3\xa9 \xf0\x9f\x8e\xac a\\b", "caf\xc3\xa9 \xf0\x9f\x8e\xac a\\b"},
        {"\x1b[2J\r\n\x7f", "\\x1b[2J\\x0d\\x0a\\x7f"},
        {"\xc2\x9b", "\\xc2\\x9b"},                   /* the one-character CSI */
        {"\xe2\x80\xae", "\\xe2\\x80\\xae"},          /* right-to-left override */
        {"\xc0\xaf", "\\xc0\\xaf"},                   /* overlong */
        {"\xed\xa0\x80", "\\xed\\xa0\\x80"},          /* a surrogate */
        {"\xf4\x90\x80\x80", "\\xf4\\x90\\x80\\x80"}, /* past U+10FFFF */
        {"\xe2\x82", "\\xe2\\x82"},                   /* cut short */
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        assert_string_equal(text_printable(&arena, rows[i][0]), rows[i][1]);
}

TEST(escaping_gives_utf8_and_is_reversible)
{
    static const char tricky[] = "\\\\x04fF\n\x80\x90\xa0\xbf\xc0\xc3\xe0\xed\xf0\xf4\xff";
    uint64_t seed = 1;
    for (int round = 0; round < 50000; round++) {
        char bytes[9] = {0};
        for (size_t i = unit_random(&seed, sizeof bytes); i--;)
            bytes[i] = tricky[unit_random(&seed, sizeof tricky - 1)];
        json_t *string = jsonform_string(bytes); /* Jansson refuses what is not UTF-8 */
        assert_non_null(string);
        assert_string_equal(text_unescape(&arena, json_string_value(string)), bytes);
        json_decref(string);
        arena_reset(&arena);
    }
}

TEST(a_broken_escape_stays_as_it_is)
{
    static const char *const rows[] = {"\\", "\\x", "\\x4", "\\xzz", "a\\x00b", "\\n"};
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        assert_string_equal(text_unescape(&arena, rows[i]), rows[i]);
}

TEST(hex)
{
    char text[7];
    uint8_t bytes[3];
    assert_true(text_unhex(bytes, 3, "00aBff"));
    text_hex(text, bytes, 3);
    assert_string_equal(text, "00abff");
    static const char *const bad[] = {"", "00abf", "00abfff", "00ab+f", "0x00ab", "00 abf"};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_false(text_unhex(bytes, 3, bad[i]));
}

TEST(numbers_are_whole_and_in_range)
{
    uint64_t number;
    assert_true(text_number("18446744073709551615", 0, UINT64_MAX, &number));
    assert_true(number == UINT64_MAX);
    static const char *const bad[] = {"",   " 1",  "1 ",  "-1",
                                      "+1", "0x1", "1.0", "18446744073709551616"};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_false(text_number(bad[i], 0, UINT64_MAX, &number));
    assert_false(text_number("0", 1, 9, &number) || text_number("10", 1, 9, &number));
}

TEST(a_copy_says_when_it_was_cut)
{
    char out[4];
    assert_true(text_copy(out, sizeof out, "abc"));
    assert_false(text_copy(out, sizeof out, "wxyz"));
    assert_string_equal(out, "wxy");
}

TEST(sizes_and_durations)
{
    assert_string_equal(text_bytes(1023).text, "1023 B");
    assert_string_equal(text_bytes(3ull << 29).text, "1.5 GiB");
    assert_string_equal(text_bytes(UINT64_MAX).text, "16.0 EiB");
    assert_string_equal(text_duration(0.25).text, "0.25 s");
    assert_string_equal(text_duration(200).text, "3 min 20 s");
    assert_string_equal(text_duration(7500).text, "2 h 5 min");
    assert_string_equal(text_duration(3 * 86400).text, "3 days");
}

TEST(random_hex_fills_its_room_with_every_digit)
{
    char text[2001];
    random_hex(text, sizeof text);
    assert_int_equal(strspn(text, "0123456789abcdef"), sizeof text - 1);
    assert_int_equal(text[sizeof text - 1], 0);
    for (const char *digit = "0123456789abcdef"; *digit; digit++)
        assert_non_null(strchr(text, *digit));
}

TEST(width_counts_columns)
{
    assert_int_equal(text_width("abc"), 3);
    assert_int_equal(text_width("e\xcc\x81"), 1);    /* e and a combining accent */
    assert_int_equal(text_width("\xe6\x98\xa0"), 2); /* an ideograph */
    assert_int_equal(text_width("\xe6\x98"), 2);     /* a column for each stray byte */
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(printable_text_cannot_steer_a_terminal),
        cmocka_unit_test(escaping_gives_utf8_and_is_reversible),
        cmocka_unit_test(a_broken_escape_stays_as_it_is),
        cmocka_unit_test(hex),
        cmocka_unit_test(width_counts_columns),
        cmocka_unit_test(numbers_are_whole_and_in_range),
        cmocka_unit_test(a_copy_says_when_it_was_cut),
        cmocka_unit_test(sizes_and_durations),
        cmocka_unit_test(random_hex_fills_its_room_with_every_digit),
    };
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    arena_free(&arena);
    return failed;
}
