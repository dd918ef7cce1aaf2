/* Which path traffic takes between A and B, and how soon, on the virtual clock. Each test runs with
 * many seeds, which also shift its events against the nodes' timers. */
#include "tests/unit/mesh/babel_sim.h"

enum {
    A,
    B,
    RELAY,
    OTHER
};

#define STEP (10 * MS)

static unsigned seeds = 12; /* BABEL_SEEDS asks for more */

#define SCENARIO(name)                                   \
    static void name##_in(struct sim *sim);              \
    TEST(name)                                           \
    {                                                    \
        for (unsigned seed = 1; seed <= seeds; seed++) { \
            struct sim *sim = sim_new(4, seed);          \
            name##_in(sim);                              \
            sim_free(sim);                               \
        }                                                \
    }                                                    \
    static void name##_in(struct sim *sim)

static bool goes_by(const struct sim *sim, int via)
{
    int hops;
    return sim->nodes[A].next[B] == via && sim->nodes[B].next[A] == (via == B ? A : via) &&
           sim_path(sim, A, B, &hops) > 0 && sim_path(sim, B, A, &hops) > 0;
}

/* In both directions; `via` is B for the direct link. */
#define assert_goes_by(sim, via, within) assert_in_range(time_until(sim, via), 0, within)

static int64_t time_until(struct sim *sim, int via)
{
    int64_t start = sim->now;
    while (!goes_by(sim, via) && sim->now < start + 200 * SECONDS)
        sim_run(sim, STEP);
    return sim->now - start;
}

static void rest(struct sim *sim)
{
    sim_run(sim, 15 * SECONDS + unit_random(&sim->seed, 2 * SECONDS));
}

static void triangle(struct sim *sim, int64_t direct_ms, int64_t leg_ms)
{
    sim_link(sim, A, B, direct_ms * MS, 0);
    sim_link(sim, A, RELAY, leg_ms * MS, 0);
    sim_link(sim, B, RELAY, leg_ms * MS, 0);
    sim_start(sim, A);
    sim_start(sim, B);
}

static void settled_triangle(struct sim *sim, int64_t direct_ms, int64_t leg_ms)
{
    triangle(sim, direct_ms, leg_ms);
    sim_start(sim, RELAY);
    rest(sim);
}

static void two_equal_paths(struct sim *sim, int64_t jitter)
{
    for (int relay = RELAY; relay <= OTHER; relay++) {
        sim_link(sim, A, relay, 40 * MS, jitter);
        sim_link(sim, B, relay, 40 * MS, jitter);
    }
    for (int node = A; node <= OTHER; node++)
        sim_start(sim, node);
    rest(sim);
}

/* The initiator has its tunnel half a round trip after the start. */
SCENARIO(a_fresh_tunnel_has_routes_within_two_round_trips)
{
    triangle(sim, 100, 40);
    assert_goes_by(sim, B, 50 * MS + 2 * (100 * MS));
}

SCENARIO(the_faster_relay_wins_within_10_s)
{
    triangle(sim, 265, 40);
    sim_start(sim, RELAY);
    assert_goes_by(sim, RELAY, 10 * SECONDS);
    rest(sim);
    assert_true(goes_by(sim, RELAY));
    assert_in_range(babel_link(sim->nodes[A].babel, B).rtt_ms * 10, 2649, 2651);
}

SCENARIO(a_late_relay_wins_within_10_s)
{
    triangle(sim, 265, 40);
    rest(sim);
    assert_true(goes_by(sim, B));
    sim_start(sim, RELAY);
    assert_goes_by(sim, RELAY, 10 * SECONDS);
}

/* A has told OTHER of a 10 ms path, so the relay's 40 ms are unfeasible although they are better.
 */
SCENARIO(a_late_relay_wins_although_it_is_unfeasible)
{
    sim_link(sim, A, OTHER, 10 * MS, 0);
    triangle(sim, 10, 40);
    sim_start(sim, OTHER);
    rest(sim);
    sim_link(sim, A, B, 265 * MS, 0);
    rest(sim);
    sim_start(sim, RELAY);
    assert_goes_by(sim, RELAY, 10 * SECONDS);
}

SCENARIO(a_relay_wins_when_it_saves_20_ms_and_20_percent)
{
    static const int64_t legs[] = {1, 5, 20, 40, 100, 400};
    int64_t leg = legs[unit_random(&sim->seed, COUNT_OF(legs))];
    triangle(sim, later(2 * leg + 20, 2 * leg * 5 / 4), leg);
    rest(sim);
    sim_start(sim, RELAY);
    assert_goes_by(sim, RELAY, 10 * SECONDS);
}

SCENARIO(a_relay_that_saves_little_is_not_taken)
{
    triangle(sim, 85, 40);
    rest(sim);
    sim_start(sim, RELAY);
    rest(sim);
    assert_true(goes_by(sim, B));
}

SCENARIO(a_cut_relay_is_left_within_3_s_and_taken_again_when_mended)
{
    settled_triangle(sim, 265, 40);
    sim_lose(sim, B, RELAY, 100);
    assert_goes_by(sim, B, 3 * SECONDS);
    sim_run(sim, unit_random(&sim->seed, 40 * SECONDS));
    sim_lose(sim, B, RELAY, 0);
    assert_goes_by(sim, RELAY, 10 * SECONDS);
}

SCENARIO(a_cut_direct_link_is_left_within_3_s)
{
    settled_triangle(sim, 20, 130);
    sim_lose(sim, A, B, 100);
    assert_goes_by(sim, RELAY, 3 * SECONDS);
}

SCENARIO(a_link_that_is_cut_one_way_is_left_within_3_s_for_good)
{
    settled_triangle(sim, 20, 40);
    sim->nodes[A].ways[B].loss = 100;
    assert_goes_by(sim, RELAY, 3 * SECONDS);
    uint64_t changes = sim->changes;
    sim_run(sim, 60 * SECONDS);
    assert_int_equal(sim->changes, changes);
}

SCENARIO(a_crashed_relay_is_left_within_3_s_and_a_stopped_one_at_once)
{
    settled_triangle(sim, 265, 40);
    sim_stop(sim, RELAY, true);
    assert_goes_by(sim, B, 3 * SECONDS);
    sim_start(sim, RELAY);
    assert_goes_by(sim, RELAY, 10 * SECONDS);
    rest(sim);
    sim_stop(sim, RELAY, false);
    assert_goes_by(sim, B, SECONDS);
}

SCENARIO(traffic_returns_within_20_s_to_a_link_that_became_faster)
{
    settled_triangle(sim, 265, 40);
    sim_link(sim, A, B, (20 + unit_random(&sim->seed, 55)) * MS, 0);
    assert_goes_by(sim, B, 20 * SECONDS);
    rest(sim);
    sim_link(sim, A, B, 265 * MS, 0);
    assert_goes_by(sim, RELAY, 20 * SECONDS);
}

SCENARIO(a_link_with_20_percent_loss_loses_to_a_clean_detour)
{
    settled_triangle(sim, 10, 60);
    sim_lose(sim, A, B, 20);
    if (unit_random(&sim->seed, 2))
        sim->nodes[B].ways[A].loss = 0;
    assert_goes_by(sim, RELAY, 60 * SECONDS);
    uint64_t changes = sim->changes;
    sim_run(sim, 120 * SECONDS);
    assert_int_equal(sim->changes, changes);
    sim_lose(sim, A, B, 0);
    assert_goes_by(sim, B, 30 * SECONDS);
}

SCENARIO(a_lossy_link_is_kept_when_there_is_no_other)
{
    triangle(sim, 40, 40);
    sim_lose(sim, A, B, 20);
    assert_goes_by(sim, B, 3 * SECONDS);
    uint64_t changes = sim->changes;
    sim_run(sim, 120 * SECONDS);
    assert_int_equal(sim->changes, changes);
}

SCENARIO(slight_loss_moves_nothing)
{
    settled_triangle(sim, 20, 40);
    uint64_t changes = sim->changes;
    sim_lose(sim, A, B, 1);
    sim_run(sim, 120 * SECONDS);
    assert_int_equal(sim->changes, changes);
}

SCENARIO(a_link_that_keeps_failing_is_shunned)
{
    settled_triangle(sim, 20, 40);
    uint64_t changes = 0;
    bool dialled_again = unit_random(&sim->seed, 2);
    for (int round = 0; round < 10; round++) {
        changes = round == 3 ? sim->changes : changes;
        sim_lose(sim, A, B, 100);
        sim_run(sim, 4 * SECONDS);
        sim_lose(sim, A, B, 0);
        if (dialled_again)
            sim_connect(sim, A, B);
        sim_run(sim, 10 * SECONDS);
    }
    assert_int_equal(sim->changes, changes);
    assert_goes_by(sim, B, 70 * SECONDS);
}

/* With BABEL_SEEDS in the hundreds this finds the one late move that docs/internals/babel.md
 * describes. */
SCENARIO(jitter_of_10_ms_on_equal_paths_moves_nothing)
{
    two_equal_paths(sim, 10 * MS);
    uint64_t changes = sim->changes;
    sim_run(sim, 300 * SECONDS);
    assert_int_equal(sim->changes, changes);
}

SCENARIO(jitter_that_sets_in_later_moves_nothing)
{
    two_equal_paths(sim, 0);
    uint64_t changes = sim->changes;
    for (int relay = RELAY; relay <= OTHER; relay++) {
        sim_link(sim, A, relay, 40 * MS, 10 * MS);
        sim_link(sim, B, relay, 40 * MS, 10 * MS);
    }
    sim_run(sim, 60 * SECONDS);
    assert_int_equal(sim->changes, changes);
}

SCENARIO(jitter_does_not_hide_a_path_that_became_faster)
{
    settled_triangle(sim, 265, 40);
    sim_link(sim, A, B, 265 * MS, 10 * MS);
    rest(sim);
    sim_link(sim, A, B, 30 * MS, 10 * MS);
    assert_goes_by(sim, B, 20 * SECONDS);
}

/* For a second, a transfer fills the first link of A's path to B with a sawtooth of a queue. */
static void saturate(struct sim *sim, int64_t queue)
{
    int via = sim->nodes[A].next[B];
    assert_int_not_equal(via, NOWHERE);
    struct sim_way *way = &sim->nodes[A].ways[via];
    way->queue = queue - queue * (4 - sim->now / SECONDS % 5) / 16;
    way->loss = later(way->loss, 1);
    way->bytes += 10000000;
    babel_link_traffic(sim->nodes[A].babel, via, way->bytes, sim->now);
    babel_link_traffic(sim->nodes[via].babel, A, way->bytes, sim->now);
    sim_run(sim, SECONDS);
    way->queue = 0;
    way->loss -= way->loss == 1;
}

static unsigned moves_under_load(struct sim *sim, int64_t queue, int seconds)
{
    unsigned moves = 0;
    while (seconds--) {
        int before = sim->nodes[A].next[B];
        saturate(sim, queue);
        moves += sim->nodes[A].next[B] != before;
    }
    return moves;
}

SCENARIO(a_saturating_transfer_moves_nothing_for_two_minutes)
{
    two_equal_paths(sim, MS);
    assert_int_equal(moves_under_load(sim, (20 + unit_random(&sim->seed, 170)) * MS, 120), 0);
}

/* Each path is tried once, which shows that the delay is the transfer's own. */
SCENARIO(a_long_transfer_with_a_huge_queue_comes_to_rest)
{
    two_equal_paths(sim, MS);
    assert_in_range(moves_under_load(sim, 500 * MS, 60), 0, 2);
    assert_int_equal(moves_under_load(sim, 500 * MS, 300), 0);
}

SCENARIO(a_transfer_does_not_hide_a_link_that_turned_bad)
{
    settled_triangle(sim, 20, 40);
    if (unit_random(&sim->seed, 2))
        sim_link(sim, A, B, 265 * MS, 0);
    else
        sim_lose(sim, A, B, 20);
    assert_int_equal(moves_under_load(sim, 10 * MS, 45), 1);
    assert_true(goes_by(sim, RELAY));
}

/* The relay's new metric is unfeasible at A, which has told OTHER of the old one. */
SCENARIO(no_packet_is_lost_when_a_link_further_on_gets_slower)
{
    sim_link(sim, A, OTHER, 10 * MS, 0);
    sim_link(sim, A, RELAY, 10 * MS, 0);
    sim_link(sim, B, RELAY, 10 * MS, 0);
    for (int node = A; node <= OTHER; node++)
        sim_start(sim, node);
    rest(sim);
    uint64_t changes = sim->changes;
    sim_link(sim, B, RELAY, 200 * MS, 0);
    sim_run(sim, 60 * SECONDS);
    assert_int_equal(sim->changes, changes);
}

/* Each cut raises B's sequence number, which B then forgets. */
SCENARIO(a_restarted_node_is_reached_again_at_once)
{
    settled_triangle(sim, 265, 40);
    for (int round = 0; round < 4; round++) {
        sim_lose(sim, B, RELAY, 100);
        assert_goes_by(sim, B, 3 * SECONDS);
        sim_lose(sim, B, RELAY, 0);
        assert_goes_by(sim, RELAY, 70 * SECONDS);
    }
    sim_stop(sim, B, true);
    sim_start(sim, B);
    assert_goes_by(sim, RELAY, SECONDS);
}

SCENARIO(a_node_that_does_not_relay_is_reached_but_not_crossed)
{
    int hops;
    settled_triangle(sim, 265, 40);
    sim_relay(sim, RELAY, false);
    assert_goes_by(sim, B, SECONDS);
    sim_lose(sim, A, B, 100);
    rest(sim);
    assert_int_equal(sim->nodes[A].next[B], NOWHERE);
    assert_int_equal(sim_path(sim, A, RELAY, &hops), 40 * MS);
    sim_relay(sim, RELAY, true);
    assert_goes_by(sim, RELAY, SECONDS);
}

SCENARIO(an_idle_link_carries_about_a_packet_a_second_each_way)
{
    triangle(sim, 40, 40);
    rest(sim);
    sim->packets = sim->bytes = 0;
    sim_run(sim, 100 * SECONDS);
    assert_in_range(sim->packets, 2 * 100, 2 * 115);
    assert_in_range(sim->bytes, 1, 2 * 100 * 100);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_fresh_tunnel_has_routes_within_two_round_trips),
        cmocka_unit_test(the_faster_relay_wins_within_10_s),
        cmocka_unit_test(a_late_relay_wins_within_10_s),
        cmocka_unit_test(a_late_relay_wins_although_it_is_unfeasible),
        cmocka_unit_test(a_relay_wins_when_it_saves_20_ms_and_20_percent),
        cmocka_unit_test(a_relay_that_saves_little_is_not_taken),
        cmocka_unit_test(a_cut_relay_is_left_within_3_s_and_taken_again_when_mended),
        cmocka_unit_test(a_cut_direct_link_is_left_within_3_s),
        cmocka_unit_test(a_link_that_is_cut_one_way_is_left_within_3_s_for_good),
        cmocka_unit_test(a_crashed_relay_is_left_within_3_s_and_a_stopped_one_at_once),
        cmocka_unit_test(traffic_returns_within_20_s_to_a_link_that_became_faster),
        cmocka_unit_test(a_link_with_20_percent_loss_loses_to_a_clean_detour),
        cmocka_unit_test(a_lossy_link_is_kept_when_there_is_no_other),
        cmocka_unit_test(slight_loss_moves_nothing),
        cmocka_unit_test(a_link_that_keeps_failing_is_shunned),
        cmocka_unit_test(jitter_of_10_ms_on_equal_paths_moves_nothing),
        cmocka_unit_test(jitter_that_sets_in_later_moves_nothing),
        cmocka_unit_test(jitter_does_not_hide_a_path_that_became_faster),
        cmocka_unit_test(a_saturating_transfer_moves_nothing_for_two_minutes),
        cmocka_unit_test(a_long_transfer_with_a_huge_queue_comes_to_rest),
        cmocka_unit_test(a_transfer_does_not_hide_a_link_that_turned_bad),
        cmocka_unit_test(no_packet_is_lost_when_a_link_further_on_gets_slower),
        cmocka_unit_test(a_restarted_node_is_reached_again_at_once),
        cmocka_unit_test(a_node_that_does_not_relay_is_reached_but_not_crossed),
        cmocka_unit_test(an_idle_link_carries_about_a_packet_a_second_each_way),
    };
    const char *more = getenv("BABEL_SEEDS");
    seeds = more ? (unsigned)strtoul(more, NULL, 10) : seeds;
    return cmocka_run_group_tests(tests, NULL, NULL);
}
