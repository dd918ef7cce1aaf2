#include "services/transfer/server/http_range.h"
#include "tests/unit/unit.h"

TEST(each_header_gives_its_range)
{
    static const struct {
        const char *header;
        uint64_t size;
        struct http_range range;
    } rows[] = {
        {"", 100, {HTTP_RANGE_WHOLE, 0, 100}},
        {"bytes=0-0", 100, {HTTP_RANGE_PART, 0, 1}},
        {"Bytes=10-19 ", 100, {HTTP_RANGE_PART, 10, 10}},
        {"bytes=99-", 100, {HTTP_RANGE_PART, 99, 1}},
        {"bytes=90-100", 100, {HTTP_RANGE_PART, 90, 10}},
        {"bytes=1-99999999999999999999999", 100, {HTTP_RANGE_PART, 1, 99}},
        {"bytes=-10", 100, {HTTP_RANGE_PART, 90, 10}},
        {"bytes=-500", 100, {HTTP_RANGE_PART, 0, 100}},
        {"bytes=5000000000-", 5000000007, {HTTP_RANGE_PART, 5000000000, 7}},
        {"bytes=100-", 100, {HTTP_RANGE_OUTSIDE, 0, 0}},
        {"bytes=99999999999999999999999-", 100, {HTTP_RANGE_OUTSIDE, 0, 0}},
        {"bytes=-0", 100, {HTTP_RANGE_OUTSIDE, 0, 0}},
        {"bytes=0-", 0, {HTTP_RANGE_OUTSIDE, 0, 0}},
        {"bytes=-5", 0, {HTTP_RANGE_WHOLE, 0, 0}},
        {"bytes=9-3", 100, {HTTP_RANGE_WHOLE, 0, 100}},
        {"bytes=0-1,5-6", 100, {HTTP_RANGE_WHOLE, 0, 100}},
        {"bytes=-", 100, {HTTP_RANGE_WHOLE, 0, 100}},
        {"bytes=--1", 100, {HTTP_RANGE_WHOLE, 0, 100}},
        {"bytes=5", 100, {HTTP_RANGE_WHOLE, 0, 100}},
        {"lines=1-2", 100, {HTTP_RANGE_WHOLE, 0, 100}},
    };
    for (size_t i = 0; i < sizeof rows / sizeof *rows; i++) {
        struct http_range got = http_range_parse(rows[i].header, rows[i].size),
                          right = rows[i].range;
        if (got.kind != right.kind || got.offset != right.offset || got.length != right.length)
            fail_msg("'%s' gave kind %d", rows[i].header, got.kind);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_header_gives_its_range)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
