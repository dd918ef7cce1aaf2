#include "tests/unit/unit.h"

#include "cli/supervisor/restart.h"
#include "lib/base/memory.h"

static int64_t run_for(struct restart *restart, int64_t ms)
{
    restart_started(restart, 1000);
    return restart_ended(restart, 1000 + ms);
}

TEST(a_crash_loop_doubles_the_wait_up_to_a_limit)
{
    static const int64_t waits[] = {0, 50, 100, 200, 400, 800, 1600, 3200, 6400, 12800, 25600};
    struct restart restart = {0};
    for (size_t i = 0; i < COUNT_OF(waits); i++)
        assert_int_equal(run_for(&restart, 5), waits[i]);
    for (int i = 0; i < 200; i++)
        assert_int_equal(run_for(&restart, 5), RESTART_MAX_DELAY_MS);
}

TEST(a_steady_run_ends_the_loop)
{
    struct restart restart = {0};
    run_for(&restart, 5);
    assert_int_equal(run_for(&restart, RESTART_STEADY_MS - 1), 50);
    assert_int_equal(run_for(&restart, RESTART_STEADY_MS), 0);
    assert_int_equal(run_for(&restart, 5), 50);
}

static int ticks_until_hung(struct restart *restart, bool ready)
{
    int ticks = 1;
    while (!restart_tick(restart, ready))
        ticks++;
    return ticks;
}

TEST(only_unbroken_silence_is_a_hang)
{
    struct restart restart = {0};
    for (int beat = 0; beat < 10; beat++) {
        for (int tick = 0; tick < RESTART_HUNG_TICKS; tick++)
            assert_false(restart_tick(&restart, true));
        restart_heard(&restart);
    }
    assert_int_equal(ticks_until_hung(&restart, true), RESTART_HUNG_TICKS + 1);
}

TEST(a_new_run_has_longer_and_starts_afresh)
{
    struct restart restart = {0};
    ticks_until_hung(&restart, true);
    restart_started(&restart, 0);
    assert_int_equal(ticks_until_hung(&restart, false), RESTART_START_TICKS + 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_crash_loop_doubles_the_wait_up_to_a_limit),
        cmocka_unit_test(a_steady_run_ends_the_loop),
        cmocka_unit_test(only_unbroken_silence_is_a_hang),
        cmocka_unit_test(a_new_run_has_longer_and_starts_afresh),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
