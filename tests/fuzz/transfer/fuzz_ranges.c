/* The set of what has arrived, against a plain array. Each pair of bytes is a run to add. */
#include <string.h>

#include "services/transfer/common/ranges.h"
#include "tests/fuzz/fuzz.h"

#define RUNS_MAX 128

void fuzz_seeds(void)
{
    fuzz_seed_hex("0010 2030 1020 4041 05f0");
}

void fuzz_one(const uint8_t *bytes, size_t size, struct arena *arena)
{
    uint8_t *held = arena_alloc(arena, UINT8_MAX + 1);
    struct ranges ranges = {0};
    for (size_t i = 0; i < size / 2 && i < RUNS_MAX; i++) {
        size_t start = bytes[2 * i], end = bytes[2 * i + 1], length = end > start ? end - start : 0;
        fuzz_assert(ranges_cover(&ranges, start, end) == !memchr(held + start, 0, length));
        fuzz_assert(!length ||
                    ranges_overlap(&ranges, start, end) == !!memchr(held + start, 1, length));
        fuzz_assert(ranges_add(&ranges, start, end));
        memset(held + start, 1, length);
    }
    size_t total = 0, runs = 0;
    for (size_t i = 0; i < UINT8_MAX; i++) {
        total += held[i];
        runs += held[i] && !held[i + 1];
    }
    fuzz_assert(ranges_total(&ranges) == total && ranges.count == runs);
    fuzz_assert(ranges_prefix(&ranges) == strlen((const char *)held));
    ranges_free(&ranges);
}
