/* fair_share on streams of different rates, whose buffers would take any amount. */
#include "lib/base/limits.h"
#include "services/transfer/sender/fair_share.h"
#include "tests/unit/unit.h"

#define STREAMS 6
#define TICK_MS 10
#define JOB ((uint64_t)64 << 20)

/* Returns the ticks that the job takes. A stream whose rate is 0 takes no work. */
static uint64_t play(const uint64_t rates[STREAMS])
{
    struct fair_share share = {0};
    struct fair_share_stream streams[STREAMS] = {0};
    for (size_t i = 0; i < STREAMS; i++)
        fair_share_join(&share);
    uint64_t untaken = JOB, left = JOB, ticks = 0;
    for (int64_t now = 1000; left; now += TICK_MS, ticks++) {
        for (size_t i = 0; i < STREAMS; i++) {
            struct fair_share_stream *stream = &streams[i];
            for (uint64_t size;
                 rates[i] && untaken && (size = fair_share_chunk(&share, stream, left, now));) {
                assert_true(size <= LIMIT_CHUNK && !(size & (size - 1)));
                size = size < untaken ? size : untaken;
                untaken -= size;
                stream->unanswered += size;
            }
            uint64_t carried = rates[i] < stream->unanswered ? rates[i] : stream->unanswered;
            fair_share_note_answer(&share, stream, carried, now);
            left -= carried;
        }
    }
    return ticks;
}

TEST(slow_and_fast_streams_end_together)
{
    uint64_t ticks = play((uint64_t[]){40000, 20000, 10000, 5000, 3000, 2000});
    assert_true(ticks < JOB / 80000 * 108 / 100);
}

TEST(streams_that_take_no_work_do_not_hold_the_others_back)
{
    assert_true(play((uint64_t[STREAMS]){80000}) < JOB / 80000 * 102 / 100);
}

TEST(a_stream_with_nothing_out_always_has_room_and_the_last_one_has_no_limit)
{
    struct fair_share share = {0};
    struct fair_share_stream slow = {0}, fast = {.unanswered = JOB};
    fair_share_join(&share);
    fair_share_join(&share);
    fair_share_note_answer(&share, &fast, JOB, 1000);
    assert_int_equal(fair_share_chunk(&share, &slow, 1, 1000), FAIR_SHARE_CHUNK_MIN);
    slow.unanswered = LIMIT_CHUNK;
    assert_int_equal(fair_share_chunk(&share, &slow, JOB, 1000), 0);
    fair_share_leave(&share, &fast, 1000);
    assert_int_equal(fair_share_chunk(&share, &slow, JOB, 1000), LIMIT_CHUNK);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(slow_and_fast_streams_end_together),
        cmocka_unit_test(streams_that_take_no_work_do_not_hold_the_others_back),
        cmocka_unit_test(a_stream_with_nothing_out_always_has_room_and_the_last_one_has_no_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
