/* Two engines over a network that loses, duplicates and reorders. */
#include "tests/unit/unit.h"

#include <stdio.h>

#define ike_sim_check(claim) assert_true(claim)
#include "tests/unit/mesh/ike_sim.h"

#include "services/mesh/ike/peer_state.h"

#define HOUR (3600 * 1000)

/* IKE_SEEDS=100 runs a hundred times as many. */
static uint64_t seeds(uint64_t usual)
{
    const char *factor = getenv("IKE_SEEDS");
    return usual * (factor ? strtoull(factor, NULL, 10) : 1);
}

#define expect(claim)                                                    \
    do {                                                                 \
        if (!(claim))                                                    \
            fail_msg("seed %llu: %s", (unsigned long long)seed, #claim); \
    } while (0)

static void impair(struct net *net)
{
    net->loss = ike_sim_below(26);
    net->copies = ike_sim_below(30);
    net->delay = 1 + ike_sim_below(60);
    net->jitter = ike_sim_below(300);
}

/* Long enough for anything that was left behind to have had its time. */
static void settle(struct net *net)
{
    net->loss = 0;
    ike_sim_run(net, 10000);
    net->packet_every = 500;
    ike_sim_run(net, IKE_REKEYED_MS + IKE_REQUEST_MS);
}

static bool carries_both_ways(struct net *net)
{
    struct link *out = &net->nodes[0].links[1], *back = &net->nodes[1].links[0];
    struct link before[] = {*out, *back};
    ike_sim_run(net, 2000);
    return out->delivered > before[0].delivered && back->delivered > before[1].delivered &&
           out->rejected == before[0].rejected && back->rejected == before[1].rejected;
}

/* Only one end initiates, and only once, so nothing can be mended by a new session. */
static struct net *connected(uint64_t seed)
{
    struct net *net = ike_sim_new(seed);
    net->nodes[0].ike->algorithms.pfs = seed % 4 < 2;
    net->nodes[1].ike->algorithms.pfs = seed % 8 < 6;
    ike_sim_initiate(net, 0, 1, 2);
    ike_sim_run(net, 1000);
    net->nodes[0].links[1].path_count = 0;
    net->packet_every = 20;
    impair(net);
    return net;
}

static void schedule(struct net *net, unsigned node, bool child)
{
    struct session *session = ike_sim_peer(net, node, !node)->session;
    *(child ? &session->sender->rekey_at : &session->sa->rekey_at) = net->now + ike_sim_below(120);
    net->nodes[node].wake = net->now;
}

static void expect_unbroken(struct net *net, uint64_t seed)
{
    settle(net);
    expect(ike_sim_one_session(net, 0, 1) && carries_both_ways(net));
    for (unsigned node = 0; node < 2; node++) {
        expect(ike_sim_status(net, node, !node).sessions == 1);
        expect(net->nodes[node].links[!node].rejected == 0);
    }
}

struct counts {
    unsigned seen_by[3]; /* runs in which neither, one or both ends saw the collision */
};

static struct counts collide(uint64_t runs, bool first_child, bool second_child)
{
    struct counts counts = {0};
    for (uint64_t seed = 1; seed <= runs; seed++) {
        struct net *net = connected(seed);
        schedule(net, 0, first_child);
        schedule(net, 1, second_child);
        ike_sim_run(net, 6000);
        expect_unbroken(net, seed);
        unsigned saw = 0;
        for (unsigned node = 0; node < 2; node++) {
            struct ike_status status = ike_sim_status(net, node, !node);
            expect((status.child_rekeys > 0) == (first_child || second_child));
            expect((status.ike_rekeys > 0) == (!first_child || !second_child));
            saw +=
                net->nodes[node].ike->child_collisions + net->nodes[node].ike->ike_collisions > 0;
        }
        counts.seen_by[saw]++;
        ike_sim_free(net);
    }
    return counts;
}

static void expect_collisions(const char *what, struct counts counts)
{
    print_message("%s: both ends saw it %u times, one end %u, neither %u\n", what,
                  counts.seen_by[2], counts.seen_by[1], counts.seen_by[0]);
    assert_true(counts.seen_by[2] >= 30 && counts.seen_by[1] >= 3);
}

TEST(child_rekeys_that_collide_leave_one_child_and_lose_no_packet)
{
    expect_collisions("child collision", collide(seeds(100), true, true));
}

TEST(ike_rekeys_that_collide_leave_one_sa_and_lose_no_packet)
{
    expect_collisions("IKE collision", collide(seeds(100), false, false));
}

static unsigned refusals;

/* A response this short to CREATE_CHILD_SA holds one notification and nothing else. */
static bool count_refusals(struct net *net, struct packet *packet)
{
    refusals +=
        net && packet->bytes[IKE_SIM_EXCHANGE_AT] == EXCHANGE_CREATE_CHILD && packet->size < 80;
    return true;
}

TEST(a_child_rekey_that_meets_an_ike_rekey_is_put_off_and_both_are_done)
{
    unsigned met = 0;
    for (uint64_t seed = 1; seed <= seeds(50); seed++) {
        struct net *net = connected(seed);
        net->tap = count_refusals;
        refusals = 0;
        schedule(net, 0, seed % 2);
        schedule(net, 1, !(seed % 2));
        ike_sim_run(net, 6000);
        expect_unbroken(net, seed);
        for (unsigned node = 0; node < 2; node++)
            expect(ike_sim_status(net, node, !node).child_rekeys == 1 &&
                   ike_sim_status(net, node, !node).ike_rekeys == 1);
        met += refusals > 0;
        ike_sim_free(net);
    }
    print_message("TEMPORARY_FAILURE in %u runs\n", met);
    assert_true(met >= 25);
}

TEST(rekeys_without_pause_lose_no_packet)
{
    uint64_t collisions = 0, rekeys = 0;
    for (uint64_t seed = 1; seed <= seeds(12); seed++) {
        struct net *net = connected(seed);
        net->loss /= 2;
        for (unsigned node = 0; node < 2; node++) {
            ike_set_lifetimes(net->nodes[node].ike, 1500, 2500);
            schedule(net, node, true);
            schedule(net, node, false);
        }
        ike_sim_run(net, 40000);
        for (unsigned node = 0; node < 2; node++)
            ike_set_lifetimes(net->nodes[node].ike, HOUR, HOUR);
        expect_unbroken(net, seed);
        collisions += net->nodes[0].ike->child_collisions + net->nodes[0].ike->ike_collisions;
        rekeys += ike_sim_status(net, 0, 1).child_rekeys + ike_sim_status(net, 0, 1).ike_rekeys;
        ike_sim_free(net);
    }
    print_message("%llu rekeys, %llu collisions\n", (unsigned long long)rekeys,
                  (unsigned long long)collisions);
    assert_true(collisions >= 30);
}

TEST(handshakes_that_overlap_leave_the_session_of_the_lower_key)
{
    unsigned crossed = 0;
    for (uint64_t seed = 1; seed <= seeds(100); seed++) {
        struct net *net = ike_sim_new(seed);
        impair(net);
        net->packet_every = 100;
        ike_sim_initiate(net, 0, 1, 2);
        ike_sim_run(net, ike_sim_below(100));
        ike_sim_initiate(net, 1, 0, 1);
        ike_sim_run(net, 1000);
        while (!ike_sim_status(net, 0, 1).sessions || !ike_sim_status(net, 1, 0).sessions)
            ike_sim_run(net, 10);
        net->nodes[0].links[1].path_count = net->nodes[1].links[0].path_count = 0;
        ike_sim_run(net, 5000);
        settle(net);
        expect(ike_sim_one_session(net, 0, 1) && carries_both_ways(net));
        unsigned lower = !peer_state_we_choose(ike_sim_peer(net, 0, 1));
        if (net->nodes[lower].ike->init_collisions) {
            crossed++;
            expect(ike_sim_peer(net, lower, !lower)->session->initiated);
        }
        ike_sim_free(net);
    }
    print_message("two sessions stood at once in %u runs\n", crossed);
    assert_true(crossed >= 30);
}

TEST(crashes_amid_rekeys_and_handshakes_end_in_one_session)
{
    for (uint64_t seed = 1; seed <= seeds(20); seed++) {
        struct net *net = ike_sim_new(seed);
        impair(net);
        net->packet_every = 100;
        ike_sim_initiate(net, 0, 1, 2);
        if (seed % 2)
            ike_sim_initiate(net, 1, 0, 1);
        for (unsigned round = 0; round < 5; round++) {
            for (unsigned node = 0; node < 2; node++)
                ike_set_lifetimes(net->nodes[node].ike, 1500, 2500);
            ike_sim_run(net, ike_sim_below(6000));
            ike_sim_crash(net, ike_sim_below(2));
        }
        for (unsigned node = 0; node < 2; node++)
            ike_set_lifetimes(net->nodes[node].ike, HOUR, HOUR);
        ike_sim_run(net, 5000);
        settle(net);
        expect(ike_sim_one_session(net, 0, 1) && carries_both_ways(net));
        ike_sim_free(net);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(child_rekeys_that_collide_leave_one_child_and_lose_no_packet),
        cmocka_unit_test(ike_rekeys_that_collide_leave_one_sa_and_lose_no_packet),
        cmocka_unit_test(a_child_rekey_that_meets_an_ike_rekey_is_put_off_and_both_are_done),
        cmocka_unit_test(rekeys_without_pause_lose_no_packet),
        cmocka_unit_test(handshakes_that_overlap_leave_the_session_of_the_lower_key),
        cmocka_unit_test(crashes_amid_rekeys_and_handshakes_end_in_one_session),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
