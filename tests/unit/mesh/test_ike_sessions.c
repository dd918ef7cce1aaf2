/* Restarts, roaming, outages and idleness, on a simulated clock. */
#include "tests/unit/mesh/ike_pair.h"

/* How long until a packet has arrived each way. */
static int64_t time_to_recover(struct net *net)
{
    struct link *out = &net->nodes[0].links[1], *back = &net->nodes[1].links[0];
    int64_t start = net->now;
    ike_sim_run(net, net->delay);
    out->delivered = back->delivered = 0;
    while ((!out->delivered || !back->delivered) && net->now < start + 60000)
        ike_sim_run(net, 10);
    return net->now - start;
}

TEST(traffic_is_back_within_five_seconds_of_a_restart)
{
    for (unsigned round = 0; round < 16; round++) {
        struct net *net = ike_sim_new(round);
        net->delay = round & 2 ? 100 : 1;
        ike_pair_connect(net);
        ike_sim_run(net, ike_sim_below(3000));
        ike_sim_crash(net, round % 2);
        assert_in_range(time_to_recover(net), 0, round % 2 ? 5000 : 1500);
        ike_sim_run(net, 35000);
        assert_true(ike_sim_one_session(net, 0, 1));
        ike_pair_finish(net);
    }
}

TEST(initial_contact_ends_the_old_session_at_once)
{
    for (uint64_t seed = 0; seed < 6; seed++) {
        struct net *net = ike_pair_connect(ike_sim_new(seed));
        ike_sim_crash(net, 0);
        ike_sim_run(net, 100);
        assert_int_equal(ike_sim_status(net, 1, 0).sessions, 2);
        assert_null(TAILQ_NEXT(TAILQ_FIRST(&ike_sim_peer(net, 1, 0)->sas), link));
        ike_pair_finish(net);
    }
}

TEST(a_session_follows_either_end_to_a_new_address)
{
    for (unsigned node = 0; node < 2; node++) {
        struct net *net = ike_pair_connect(ike_sim_new(node));
        net->nodes[node].address = ike_sim_path(77).remote;
        assert_in_range(time_to_recover(net), 0, 3000);
        assert_int_equal(ike_sim_status(net, !node, node).path.remote.bytes[3], 77);
        assert_int_equal(ike_sim_status(net, node, !node).sessions, 1);
        ike_pair_finish(net);
    }
}

TEST(an_outage_makes_a_tunnel_silent_and_then_ends_it)
{
    struct net *net = ike_pair_connect(ike_sim_new(1));
    net->nodes[0].links[1].path_count = 0;
    net->loss = 100;
    ike_sim_run(net, 3000);
    assert_int_equal(ike_sim_status(net, 0, 1).state, IKE_SILENT);
    net->loss = 0;
    ike_sim_run(net, 2000);
    assert_true(ike_sim_one_session(net, 0, 1));
    assert_int_equal(ike_sim_status(net, 0, 1).sessions, 1);
    net->loss = 100;
    ike_sim_run(net, IKE_REQUEST_MS + 2000);
    assert_int_equal(ike_sim_status(net, 0, 1).state, IKE_DOWN);
    assert_contains(ike_sim_status(net, 0, 1).problem, "stopped answering");
    ike_pair_finish(net);
}

TEST(a_long_round_trip_is_not_silence)
{
    struct net *net = ike_sim_new(1);
    net->delay = 700;
    ike_pair_connect(net)->packet_every = 0;
    ike_sim_run(net, 4000);
    for (unsigned round = 0; round < 20; round++) {
        ike_sim_send_packet(&net->nodes[round / 10], &net->nodes[round / 10].links[round < 10]);
        ike_sim_run(net, 5000);
    }
    assert_int_equal(net->nodes[0].links[1].changes, 1);
    assert_int_equal(net->nodes[1].links[0].changes, 1);
    ike_pair_finish(net);
}

TEST(a_healthy_or_idle_tunnel_costs_little)
{
    struct net *net = ike_pair_connect(ike_sim_new(1));
    struct node *node = &net->nodes[0];
    node->ticks = node->datagrams = net->nodes[2].ticks = 0;
    ike_sim_run(net, 600000);
    assert_true(node->datagrams == 0 && node->keepalives == 0 && net->nodes[2].ticks == 0);
    assert_in_range(node->ticks, 1, 600);
    net->packet_every = node->ticks = 0;
    ike_sim_run(net, 600000);
    assert_in_range(node->datagrams, 15, 45);
    assert_in_range(node->keepalives, 15, 30);
    assert_in_range(node->ticks, 1, 700);
    ike_pair_assert_unbroken(net);
    ike_pair_finish(net);
}

TEST(removing_a_peer_tells_it_even_behind_a_lost_request)
{
    struct net *net = ike_pair_connect(ike_sim_new(1));
    net->loss = 100;
    ike_sim_run(net, 2000);
    assert_non_null(ike_sim_peer(net, 1, 0)->session->sa->request);
    net->loss = 0;
    ike_remove_peer(net->nodes[1].ike, 0, net->now);
    assert_null(net->nodes[1].links[0].sender);
    ike_sim_run(net, net->delay);
    assert_int_equal(ike_sim_status(net, 0, 1).state, IKE_DOWN);
    ike_sim_run(net, 5000);
    assert_contains(ike_sim_status(net, 0, 1).problem, "refused");
    ike_pair_finish(net);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(traffic_is_back_within_five_seconds_of_a_restart),
        cmocka_unit_test(initial_contact_ends_the_old_session_at_once),
        cmocka_unit_test(a_session_follows_either_end_to_a_new_address),
        cmocka_unit_test(an_outage_makes_a_tunnel_silent_and_then_ends_it),
        cmocka_unit_test(a_long_round_trip_is_not_silence),
        cmocka_unit_test(a_healthy_or_idle_tunnel_costs_little),
        cmocka_unit_test(removing_a_peer_tells_it_even_behind_a_lost_request),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
