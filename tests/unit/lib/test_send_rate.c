/* send_rate against a model of one bottleneck with a deep buffer. */
#include "lib/net/send_rate.h"
#include "tests/unit/unit.h"

#define ROUND_US 60000
#define BUFFER_US 1000000
#define MBIT ((int64_t)125000)

struct line {
    struct send_rate limit;
    int64_t rate, queued;
    int64_t queue_us, others_queue_us;
    int64_t jitter_us; /* at the full rate */
    bool silent;
};

struct outcome {
    int64_t percent, longest_queue_us; /* of the line that was filled */
    int unlimited;                     /* rounds */
};

/* Without a limit, TCP sends a quarter more than arrives until the buffer is full. */
static struct outcome run(struct line *line, int rounds)
{
    struct outcome outcome = {0};
    int64_t total = 0, possible = 0;
    for (int i = 0; i < rounds; i++) {
        int64_t length_us = line->queue_us > ROUND_US ? line->queue_us : ROUND_US;
        int64_t offered = line->rate * 5 / 4, limit = (int64_t)line->limit.rate;
        line->queued += (limit && limit < offered ? limit : offered) * length_us / 1000000;
        int64_t room = line->rate * length_us / 1000000, can = line->silent ? room / 4 : room;
        int64_t arrived = line->queued < can ? line->queued : can;
        line->queued -= arrived;
        if (line->queued > line->rate * BUFFER_US / 1000000)
            line->queued = line->rate * BUFFER_US / 1000000;
        line->queue_us = line->queued * 1000000 / line->rate + line->others_queue_us +
                         line->jitter_us * arrived / room;
        send_rate_update(&line->limit,
                         &(struct send_round){length_us, line->queue_us,
                                              (uint64_t)(arrived * 1000000 / length_us), true});
        total += arrived;
        possible += room;
        outcome.unlimited += !line->limit.rate;
        if (line->queue_us > outcome.longest_queue_us)
            outcome.longest_queue_us = line->queue_us;
    }
    outcome.percent = 100 * total / possible;
    return outcome;
}

static void assert_full_with_a_short_queue(struct line *line)
{
    run(line, 10);
    struct outcome outcome = run(line, 500);
    assert_in_range(outcome.percent, 97, 100);
    assert_in_range(outcome.longest_queue_us, 0, 50000);
}

TEST(a_slow_wire_stays_full_with_a_short_queue)
{
    for (int64_t mbit = 1; mbit <= 64; mbit *= 2)
        assert_full_with_a_short_queue(&(struct line){.rate = mbit * MBIT});
}

TEST(the_limit_follows_a_wire_that_changes)
{
    struct line line = {.rate = 20 * MBIT};
    run(&line, 100);
    line.rate = 60 * MBIT;
    run(&line, 20);
    assert_full_with_a_short_queue(&line);
    line.rate = 10 * MBIT;
    run(&line, 200);
    assert_full_with_a_short_queue(&line);
}

TEST(a_moment_of_silence_costs_nothing_afterwards)
{
    struct line line = {.rate = 50 * MBIT};
    for (int i = 0; i < 20; i++) {
        assert_in_range(run(&line, 15).percent, 95, 100);
        line.silent = true;
        run(&line, 1);
        line.silent = false;
    }
}

TEST(a_queue_that_another_program_keeps_does_not_starve_the_job)
{
    struct line line = {.rate = 20 * MBIT, .others_queue_us = 200000};
    assert_in_range(run(&line, 2000).percent, 95, 100);
    line.others_queue_us = 0;
    run(&line, 800);
    assert_full_with_a_short_queue(&line);
}

TEST(nor_does_a_delay_that_is_no_queue)
{
    for (int64_t ms = 10; ms <= 80; ms += 5)
        assert_in_range(run(&(struct line){.rate = 50 * MBIT, .jitter_us = ms * 1000}, 500).percent,
                        85, 100);
}

TEST(a_fast_wire_is_left_to_tcp)
{
    struct line line = {.rate = 400 * MBIT};
    assert_int_equal(run(&line, 100).unlimited, 100);
}

TEST(a_long_queue_without_a_backlog_sets_no_limit)
{
    struct send_rate limit = {0};
    send_rate_update(&limit, &(struct send_round){ROUND_US, BUFFER_US, 1000, false});
    assert_int_equal(limit.rate, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_slow_wire_stays_full_with_a_short_queue),
        cmocka_unit_test(the_limit_follows_a_wire_that_changes),
        cmocka_unit_test(a_moment_of_silence_costs_nothing_afterwards),
        cmocka_unit_test(a_queue_that_another_program_keeps_does_not_starve_the_job),
        cmocka_unit_test(nor_does_a_delay_that_is_no_queue),
        cmocka_unit_test(a_fast_wire_is_left_to_tcp),
        cmocka_unit_test(a_long_queue_without_a_backlog_sets_no_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
