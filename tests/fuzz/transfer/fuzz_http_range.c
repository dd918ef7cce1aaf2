/* The Range header. */
#include "lib/base/memory.h"
#include "services/transfer/server/http_range.h"
#include "tests/fuzz/fuzz.h"

void fuzz_seeds(void)
{
    fuzz_seed_text("bytes=5-9");
    fuzz_seed_text("bytes=-5");
    fuzz_seed_text("bytes=9223372036854775806-18446744073709551615");
}

void fuzz_one(const uint8_t *bytes, size_t size, struct arena *arena)
{
    static const uint64_t files[] = {0, 1, 1000, INT64_MAX};
    const char *header = arena_copy(arena, bytes, size);
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        struct http_range range = http_range_parse(header, files[i]);
        if (range.kind == HTTP_RANGE_WHOLE)
            fuzz_assert(range.offset == 0 && range.length == files[i]);
        if (range.kind == HTTP_RANGE_PART)
            fuzz_assert(range.length && range.offset < files[i] &&
                        range.length <= files[i] - range.offset);
    }
}
