#include "tests/unit/unit.h"

#include "services/transfer/common/ranges.h"

enum {
    SPAN = 200
};

static void assert_agrees(const struct ranges *ranges, const bool *bits, uint64_t *seed)
{
    uint64_t total = 0, prefix = 0, start = unit_random(seed, SPAN);
    uint64_t end = start + 1 + unit_random(seed, (uint32_t)(SPAN - start));
    bool all = true, any = false;
    for (uint64_t i = 0; i < SPAN; i++) {
        total += bits[i];
        prefix += bits[i] && prefix == i;
        all = all && (bits[i] || i < start || i >= end);
        any = any || (bits[i] && i >= start && i < end);
    }
    assert_int_equal(ranges_total(ranges), total);
    assert_int_equal(ranges_prefix(ranges), prefix);
    assert_int_equal(ranges_cover(ranges, start, end), all);
    assert_int_equal(ranges_overlap(ranges, start, end), any);
    for (size_t i = 1; i < ranges->count; i++)
        assert_true(ranges->items[i - 1].end < ranges->items[i].start);
}

TEST(agrees_with_a_bitmap)
{
    for (uint64_t round = 0; round < 200; round++) {
        uint64_t seed = round;
        struct ranges ranges = {0};
        bool bits[SPAN] = {0};
        for (int step = 0; step < 60; step++) {
            uint64_t start = unit_random(&seed, SPAN - 8), end = start + unit_random(&seed, 8);
            assert_true(ranges_add(&ranges, start, end));
            memset(bits + start, true, end - start);
            assert_agrees(&ranges, bits, &seed);
        }
        ranges_free(&ranges);
    }
}

TEST(refuses_a_run_past_the_limit_but_still_merges)
{
    struct ranges ranges = {0};
    for (uint64_t i = 0; i < RANGES_MAX; i++)
        assert_true(ranges_add(&ranges, 2 * i, 2 * i + 1));
    assert_false(ranges_add(&ranges, 1000000, 1000001));
    assert_true(ranges_add(&ranges, 1, 2));
    assert_int_equal(ranges.count, RANGES_MAX - 1);
    ranges_free(&ranges);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(agrees_with_a_bitmap),
        cmocka_unit_test(refuses_a_run_past_the_limit_but_still_merges),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
