#include "tests/unit/unit.h"

#include <stdio.h>

#include "proto/digest.h"
#include "services/transfer/disk/basis.h"

static uint8_t old[128 << 10];

/* Whether the old file supplies `size` bytes that a deletion has moved `shift` bytes forward. */
static bool finds(uint64_t size, uint64_t shift)
{
    uint64_t seed = 1;
    for (size_t i = 0; i < sizeof old; i++)
        old[i] = (uint8_t)unit_random(&seed, 256);
    FILE *file = tmpfile();
    assert_true(file && fwrite(old, sizeof old, 1, file) == 1 && fflush(file) == 0);
    struct msg_frame_chunk chunk = {.size = size, .digest = digest_of(old + shift, size)};
    struct buffer out = {0};
    bool found = basis_find(&(struct basis){.fd = fileno(file), .size = sizeof old}, &chunk,
                            sizeof old - shift, &out);
    buffer_free(&out);
    fclose(file);
    return found;
}

TEST(only_whole_sectors_match_in_place_and_only_large_chunks_elsewhere)
{
    assert_true(finds(512, 0));
    assert_false(finds(511, 0));
    assert_true(finds(64 << 10, 1));
    assert_false(finds((64 << 10) - 512, 1));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_whole_sectors_match_in_place_and_only_large_chunks_elsewhere),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
