#include "tests/unit/unit.h"

#include "services/transfer/client/failover.h"

enum {
    CABLE,
    ETHERNET,
    WIFI,
    TAILNET,
    WIRES
};

static struct msg_candidate candidates[WIRES];
static const struct msg_route route = {.tls_sha256 = "", .candidates = {candidates, WIRES}};
static struct connector picked[LIMIT_WIRES];
static struct failover failover;

static int all_work(void **state)
{
    static const char *const rows[WIRES][3] = {{"thunderbolt", "thunderbolt", "tb0"},
                                               {"lan", "ethernet", "eth0"},
                                               {"lan", "wifi", "wlan0"},
                                               {"tailnet", "tailnet", "tailscale0"}};
    (void)state;
    failover = (struct failover){0};
    for (size_t i = 0; i < WIRES; i++)
        candidates[i] = (struct msg_candidate){.kind = rows[i][0],
                                               .link = rows[i][1],
                                               .interface = rows[i][2],
                                               .index = i,
                                               .address = "::1",
                                               .state = "ok"};
    return 0;
}

static size_t pick_while_on(size_t wire, bool bond, int64_t now)
{
    struct connector in_use = connector_of(&route, &candidates[wire]);
    return failover_pick(&failover, &route, bond, "", &in_use, 1, now, picked);
}

TEST(a_job_takes_the_best_wire_and_a_bond_every_physical_one)
{
    candidates[CABLE].state = "failed";
    assert_int_equal(failover_pick(&failover, &route, false, "", NULL, 0, 1, picked), 1);
    assert_string_equal(picked[0].interface, "eth0");
    assert_int_equal(failover_pick(&failover, &route, true, "", NULL, 0, 1, picked), 2);
    assert_string_equal(picked[1].interface, "wlan0");
    assert_int_equal(failover_pick(&failover, &route, false, "wlan0", NULL, 0, 1, picked), 1);
    assert_string_equal(picked[0].interface, "wlan0");
}

TEST(a_job_moves_up_but_never_down)
{
    assert_int_equal(pick_while_on(CABLE, false, 1), 0);
    assert_int_equal(pick_while_on(WIFI, false, 1), 1);
    assert_string_equal(picked[0].interface, "tb0");
}

TEST(a_wire_that_failed_must_work_for_longer_each_time)
{
    int64_t now = 1;
    for (int64_t hold = FAILOVER_HOLD_MS; hold <= FAILOVER_HOLD_MAX_MS; now += hold, hold *= 2) {
        failover_lost(&failover, "tb0");
        assert_int_equal(pick_while_on(ETHERNET, false, now), 0);
        assert_int_equal(pick_while_on(ETHERNET, false, now + hold - 1), 0);
        assert_int_equal(pick_while_on(ETHERNET, false, now + hold), 1);
    }
}

TEST(a_flicker_starts_the_wait_again_unless_there_is_no_other_wire)
{
    failover_lost(&failover, "tb0");
    pick_while_on(ETHERNET, false, 1);
    failover_links_changed(&failover);
    assert_int_equal(pick_while_on(ETHERNET, false, 1 + FAILOVER_HOLD_MS), 0);
    assert_int_equal(
        failover_pick(&failover, &route, false, "", NULL, 0, 1 + FAILOVER_HOLD_MS, picked), 1);
    assert_string_equal(picked[0].interface, "tb0");
}

TEST(plain_ends_when_the_route_demands_tls)
{
    struct connector in_use = connector_of(&route, &candidates[CABLE]);
    assert_false(failover_forbids(&route, &in_use));
    candidates[CABLE].tls = true;
    assert_true(failover_forbids(&route, &in_use));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(a_job_takes_the_best_wire_and_a_bond_every_physical_one, all_work),
        cmocka_unit_test_setup(a_job_moves_up_but_never_down, all_work),
        cmocka_unit_test_setup(a_wire_that_failed_must_work_for_longer_each_time, all_work),
        cmocka_unit_test_setup(a_flicker_starts_the_wait_again_unless_there_is_no_other_wire,
                               all_work),
        cmocka_unit_test_setup(plain_ends_when_the_route_demands_tls, all_work),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
