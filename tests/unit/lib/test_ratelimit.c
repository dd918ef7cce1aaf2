#include "tests/unit/unit.h"

#include "lib/base/ratelimit.h"

TEST(a_ratelimit_allows_a_burst_and_then_a_trickle)
{
    const struct ratelimit_rate rate = {.burst = 20, .every_ms = 500};
    struct ratelimit ratelimit = {0};
    int64_t now = 1000000;
    for (int round = 0; round < 2; round++, now += 3600000) {
        for (int i = 0; i < rate.burst; i++)
            assert_int_equal(ratelimit_take(&ratelimit, rate, now), 0);
        assert_int_equal(ratelimit_take(&ratelimit, rate, now), rate.every_ms);
        assert_int_equal(ratelimit_take(&ratelimit, rate, now + rate.every_ms - 1), 1);
        assert_int_equal(ratelimit_take(&ratelimit, rate, now + rate.every_ms), 0);
        assert_int_equal(ratelimit_take(&ratelimit, rate, now + rate.every_ms), rate.every_ms);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_ratelimit_allows_a_burst_and_then_a_trickle),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
