/* stream_count on a wire where each stream carries so much, up to what the wire does. */
#include <stdbool.h>

#include "services/transfer/client/stream_count.h"
#include "tests/unit/unit.h"

#define TICK_MS 50
#define START 6

struct far_wire {
    int64_t rtt_ms;
    uint64_t each, all; /* bytes a millisecond */
    bool queues;        /* once it is full */
    uint64_t size;
    unsigned of_other_jobs;
};

static unsigned streams_after_20_s(struct far_wire wire)
{
    struct stream_count count = stream_count_start(START, 0);
    struct stream_sample sample = {.rtt_ms = wire.rtt_ms};
    for (sample.now = 1000; sample.now < 21000; sample.now += TICK_MS) {
        uint64_t offered = count.streams * wire.each;
        sample.progress += (offered < wire.all ? offered : wire.all) * TICK_MS;
        sample.last_full = offered >= wire.all && wire.queues ? sample.now : 0;
        sample.bytes_left = wire.size > sample.progress ? wire.size - sample.progress : 0;
        sample.open = count.streams;
        sample.of_all_jobs = count.streams + wire.of_other_jobs;
        stream_count_update(&count, &sample);
    }
    return count.streams;
}

TEST(streams_are_added_until_a_queue_shows_or_the_limit_is_reached)
{
    assert_int_equal(streams_after_20_s((struct far_wire){80, 200, 1000, true, UINT64_MAX, 0}),
                     START);
    assert_int_equal(streams_after_20_s((struct far_wire){80, 200, 3000, true, UINT64_MAX, 0}), 18);
    assert_int_equal(streams_after_20_s((struct far_wire){80, 200, 99000, true, UINT64_MAX, 0}),
                     STREAM_COUNT_MAX);
}

/* Loss slows the streams after two seconds. */
static unsigned streams_of_a_receiver(bool surely_full)
{
    struct stream_count count = stream_count_start(START, 0);
    struct stream_sample sample = {.rtt_ms = 80, .bytes_left = UINT64_MAX, .open = START};
    for (sample.now = 1000; sample.now < 6000; sample.now += TICK_MS) {
        sample.progress += (uint64_t)(sample.now < 3000 ? 1000 : 300) * TICK_MS;
        sample.last_full = sample.now;
        sample.last_surely_full = surely_full ? sample.now : 0;
        stream_count_update(&count, &sample);
        if (sample.now < 3000)
            assert_int_equal(count.streams, START);
    }
    return count.streams;
}

TEST(late_acknowledgements_do_not_pass_for_a_queue_once_the_rate_has_fallen)
{
    assert_int_equal(streams_of_a_receiver(false), 18);
    assert_int_equal(streams_of_a_receiver(true), START);
}

TEST(a_step_that_gained_nothing_is_the_last)
{
    assert_int_equal(streams_after_20_s((struct far_wire){80, 200, 1000, false, UINT64_MAX, 0}),
                     18);
}

TEST(a_near_wire_a_short_job_and_a_crowded_wire_get_none)
{
    const struct far_wire wires[] = {{2, 200, 99000, true, UINT64_MAX, 0},
                                     {80, 200, 99000, true, 2000000, 0},
                                     {80, 200, 99000, true, UINT64_MAX, STREAM_COUNT_MAX}};
    for (size_t i = 0; i < sizeof wires / sizeof *wires; i++)
        assert_int_equal(streams_after_20_s(wires[i]), START);
}

TEST(large_files_keep_to_one_stream_a_core_only_while_those_are_fast)
{
    assert_int_equal(stream_count_start(START, 1).cores, 2);
    assert_int_equal(stream_count_start(START, 16).cores, 0);
    struct stream_count count = stream_count_start(START, 2);
    struct stream_sample sample = {.now = 1000, .open = 2};
    for (int i = 0; i < 40; i++) {
        sample.now += TICK_MS;
        sample.progress += (uint64_t)(i < 20 ? 1000000 : 100000) * TICK_MS;
        stream_count_update(&count, &sample);
        if (i < 20)
            assert_int_equal(count.cores, 2);
    }
    assert_int_equal(count.cores, 0);
    assert_int_equal(count.streams, START);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(streams_are_added_until_a_queue_shows_or_the_limit_is_reached),
        cmocka_unit_test(large_files_keep_to_one_stream_a_core_only_while_those_are_fast),
        cmocka_unit_test(a_step_that_gained_nothing_is_the_last),
        cmocka_unit_test(a_near_wire_a_short_job_and_a_crowded_wire_get_none),
        cmocka_unit_test(late_acknowledgements_do_not_pass_for_a_queue_once_the_rate_has_fallen),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
