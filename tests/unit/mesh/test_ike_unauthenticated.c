/* Replays, forgeries, floods and impostors, on a simulated clock. */
#include "tests/unit/mesh/ike_pair.h"

#include "services/mesh/ike/dos_guard.h"
#include "services/mesh/ike/init_auth.h"

TEST(replayed_and_altered_messages_change_nothing)
{
    struct net *net = ike_sim_new(1);
    net->tap = ike_pair_record;
    ike_pair_connect(net);
    ike_pair_rekey(net, 0);
    ike_pair_rekey(net, 1);
    net->tap = NULL;
    for (size_t i = 0; i < ike_pair_recorded_count; i++) {
        struct packet *packet = ike_pair_recorded[i];
        packet->source = ike_sim_path(66).remote;
        ike_sim_deliver(net, packet);
        packet->to = ike_sim_path(1 + (packet->from - net->nodes));
        ike_sim_deliver(net, packet);
        packet->to = ike_sim_path(2 - (packet->from - net->nodes));
        for (size_t bit = 0; bit < 8 * (MARKER_SIZE + HEADER_SIZE + 16); bit++) {
            packet->bytes[bit / 8] ^= 1 << bit % 8;
            ike_sim_deliver(net, packet);
            packet->bytes[bit / 8] ^= 1 << bit % 8;
        }
    }
    ike_sim_run(net, 20000);
    assert_true(ike_pair_recorded_count >= 20 && ike_sim_one_session(net, 0, 1));
    ike_pair_assert_unbroken(net);
    assert_int_equal(net->nodes[0].links[1].moves + net->nodes[1].links[0].moves, 2);
    ike_pair_finish(net);
}

TEST(a_replay_of_the_latest_request_is_answered_but_moves_nothing)
{
    struct net *net = ike_pair_connect(ike_sim_new(1));
    ike_pair_request(net, REQUEST_LIVENESS, &(struct payload_writer){0});
    ike_pair_recorded[0]->source = ike_sim_path(66).remote;
    int64_t last_sent = net->now++;
    for (unsigned i = 0; i < 100; i++)
        ike_sim_deliver(net, ike_pair_recorded[0]);
    assert_int_equal(ike_sim_peer(net, 1, 0)->session->last_sent, last_sent);
    assert_in_range(ike_pair_recorded_count, 3, 4);
    assert_memory_equal(ike_pair_recorded[2]->bytes, ike_pair_recorded[1]->bytes,
                        ike_pair_recorded[1]->size);
    assert_int_equal(ike_pair_recorded[2]->to.remote.bytes[3], 66);
    assert_int_equal(net->nodes[1].links[0].moves, 1);
    ike_pair_finish(net);
}

static struct packet *cookie;
static unsigned key_exchanges, answers;

/* Keeps what node 1 says to the flood off the network. */
static bool watch_flood(struct net *net, struct packet *packet)
{
    if (packet->from != &net->nodes[1] || packet->to.remote.bytes[0] != 198)
        return true;
    answers++;
    if (packet->bytes[IKE_SIM_FIRST_AT] == PAYLOAD_SA)
        key_exchanges++;
    else
        cookie = ike_sim_copy(packet);
    return false;
}

/* A request from one of `sources` addresses, which may come back with its cookie. */
static void send_flood_request(struct net *net, unsigned sources, bool returns)
{
    struct packet *request = ike_pair_recorded[0];
    unsigned source = ike_sim_below(sources);
    request->source = (struct address){AF_INET, {198, 18, source >> 8, source & 255}};
    ike_sim_random(request->bytes + MARKER_SIZE, 8);
    ike_sim_deliver(net, request);
    if (cookie && returns) {
        size_t front = MARKER_SIZE + HEADER_SIZE, size = request->size + cookie->size - front;
        struct packet *again = memory_resize(ike_sim_copy(request), 1, sizeof *again + size);
        memcpy(again->bytes + front, cookie->bytes + front, cookie->size - front);
        memcpy(again->bytes + cookie->size, request->bytes + front, request->size - front);
        again->bytes[IKE_SIM_FIRST_AT] = PAYLOAD_NOTIFY;
        again->bytes[front] = PAYLOAD_SA;
        again->size = size;
        payloads_store(again->bytes + front - 4, size - MARKER_SIZE, 4);
        ike_sim_deliver(net, again);
        free(again);
    }
    free(cookie);
    cookie = NULL;
}

/* 2,000 requests a second for 5 s. After 3 s node 0 initiates, and node 1 does not expect it. */
static void flood(unsigned sources, bool returns)
{
    struct net *net = ike_sim_new(sources);
    net->tap = ike_pair_record;
    ike_pair_connect(net);
    ike_sim_crash(net, 0);
    ike_sim_crash(net, 1);
    net->nodes[0].links[1].path_count = key_exchanges = answers = 0;
    net->tap = watch_flood;
    for (unsigned ms = 0; ms < 5000; ms++) {
        send_flood_request(net, sources, returns);
        send_flood_request(net, sources, returns);
        if (ms == 3000)
            ike_sim_initiate(net, 0, 1, 2);
        if (ms == 3200)
            assert_true(ike_sim_one_session(net, 0, 1));
        ike_sim_run(net, 1);
        assert_true(ike_counters(net->nodes[1].ike).half_open <= IKE_HALF_OPEN_MAX);
    }
    assert_true(ike_counters(net->nodes[1].ike).cookies > 0);
    ike_sim_run(net, IKE_AUTH_MS);
    assert_int_equal(ike_counters(net->nodes[1].ike).half_open, 0);
    assert_true(ike_sim_one_session(net, 0, 1));
    ike_pair_finish(net);
}

TEST(a_flood_costs_little_and_keeps_no_peer_out)
{
    flood(60000, false);
    assert_int_equal(key_exchanges, IKE_HALF_OPEN_COOKIES);
    flood(1, true);
    assert_in_range(key_exchanges, IKE_HALF_OPEN_COOKIES + 1, 70);
    assert_in_range(answers, 1, 200);
    flood(40, true);
    assert_in_range(key_exchanges, IKE_HALF_OPEN_MAX + 1, 800);
}

TEST(an_init_request_that_is_repeated_after_ike_auth_is_ignored)
{
    struct net *net = ike_sim_new(1);
    net->tap = ike_pair_record;
    ike_pair_connect(net);
    size_t sent = ike_pair_recorded_count;
    ike_sim_deliver(net, ike_pair_recorded[0]);
    assert_int_equal(ike_pair_recorded_count, sent);
    assert_int_equal(ike_counters(net->nodes[1].ike).half_open, 0);
    ike_pair_finish(net);
}

TEST(forged_refusals_change_the_status_only_so_often_and_the_attempt_goes_on)
{
    struct net *net = ike_sim_new(1);
    net->loss = 100;
    ike_sim_initiate(net, 0, 1, 2);
    ike_sim_run(net, 1);
    net->loss = 0;
    struct header header = {.spi_i = TAILQ_FIRST(&ike_sim_peer(net, 0, 1)->sas)->spi_i,
                            .exchange = EXCHANGE_INIT,
                            .flags = FLAG_RESPONSE};
    struct buffer refusal = {0};
    for (unsigned i = 0; i < 500; i++) {
        struct payload_writer writer = {0};
        payloads_add_notify(&writer, i % 2 ? NOTIFY_NO_PROPOSAL_CHOSEN : NOTIFY_INVALID_SYNTAX);
        init_auth_build_datagram(header, &writer, &refusal);
        ike_pair_transmit(net, 1, refusal.data, refusal.size);
    }
    buffer_free(&refusal);
    ike_sim_run(net, net->delay);
    assert_int_equal(net->nodes[0].links[1].changes, IKE_ANSWER_RATE.burst);
    ike_sim_run(net, 500);
    assert_true(ike_sim_one_session(net, 0, 1));
    ike_pair_finish(net);
}

/* Node 2 claims node 1's identity to node 0, without its key. */
static struct net *net_with_impostor(void)
{
    struct net *net = ike_sim_new(1);
    ike_sim_peer(net, 2, 0)->local_id = ike_sim_peer(net, 1, 0)->local_id;
    return net;
}

static bool drop_requests_to_delete(struct net *net, struct packet *packet)
{
    return packet->from != &net->nodes[0] || packet->to.remote.bytes[3] != 3 ||
           packet->bytes[IKE_SIM_EXCHANGE_AT] != EXCHANGE_INFORMATIONAL;
}

TEST(requests_of_a_responder_that_failed_authentication_are_refused_and_cost_the_peer_nothing)
{
    struct net *net = net_with_impostor();
    net->tap = drop_requests_to_delete;
    ike_sim_initiate(net, 0, 1, 3);
    ike_sim_initiate(net, 0, 1, 2);
    ike_sim_run(net, 500);
    assert_int_equal(ike_sim_status(net, 0, 1).state, IKE_UP);
    assert_int_equal(ike_counters(net->nodes[0].ike).refused, 1);
    struct sa *impostor = ike_sim_peer(net, 2, 0)->session->sa;
    unsigned sent = net->nodes[0].datagrams;
    for (unsigned i = 0; i < 2 * IKE_REQUEST_RATE.burst; i++) {
        sa_begin_request(impostor, REQUEST_LIVENESS);
        exchange_request(impostor, &(struct payload_writer){0});
        sa_free_request(exchange_finish(impostor));
    }
    ike_sim_run(net, net->delay);
    assert_int_equal(net->nodes[0].datagrams, sent);
    assert_true(ike_sim_peer(net, 0, 1)->request_limit.full_at <= net->now);
    ike_pair_finish(net);
}

static bool answer_from_a_third_address(struct net *net, struct packet *packet)
{
    assert_int_not_equal(packet->to.remote.bytes[3], 66);
    if (packet->from == &net->nodes[2] && packet->bytes[IKE_SIM_EXCHANGE_AT] == EXCHANGE_AUTH)
        packet->source = ike_sim_path(66).remote;
    return true;
}

TEST(a_responder_that_failed_authentication_cannot_have_us_send_elsewhere)
{
    struct net *net = net_with_impostor();
    net->tap = answer_from_a_third_address;
    ike_sim_initiate(net, 0, 1, 3);
    ike_sim_run(net, 500);
    assert_contains(ike_sim_status(net, 0, 1).problem, "192.0.2.3 signed with another key");
    ike_pair_finish(net);
}

TEST(responders_that_failed_authentication_push_out_none_of_the_peers_sas)
{
    struct net *net = net_with_impostor();
    net->tap = drop_requests_to_delete;
    struct tunnel_path paths[] = {ike_sim_path(3), ike_sim_path(99)};
    ike_initiate(net->nodes[0].ike, 1, &paths[1], 1, net->now);
    uint64_t slow = TAILQ_FIRST(&ike_sim_peer(net, 0, 1)->sas)->spi_i;
    net->delay = 1;
    for (unsigned i = 0; i < IKE_SAS_MAX + 1; i++) {
        ike_sim_crash(net, 2); /* or its own limits would stop it */
        ike_sim_peer(net, 2, 0)->local_id = ike_sim_peer(net, 1, 0)->local_id;
        ike_initiate(net->nodes[0].ike, 1, paths, COUNT_OF(paths), net->now);
        net->nodes[0].wake = net->now;
        ike_sim_run(net, 10);
    }
    assert_int_equal(ike_counters(net->nodes[0].ike).refused, IKE_SAS_MAX + 1);
    assert_non_null(sa_find(net->nodes[0].ike, slow));
    ike_pair_finish(net);
}

/* Node 2 answers IKE_SA_INIT at every address from 192.0.2.10 on, and nothing after that. */
static bool stall_at_many_addresses(struct net *net, struct packet *packet)
{
    if (packet->to.remote.bytes[3] >= 10)
        packet->to = ike_sim_path(3);
    if (packet->from != &net->nodes[2])
        return true;
    packet->source = ike_sim_path(10).remote;
    return packet->bytes[IKE_SIM_EXCHANGE_AT] == EXCHANGE_INIT;
}

TEST(responders_that_stall_on_every_other_path_delay_the_peer_only_briefly)
{
    struct net *net = ike_sim_new(1);
    net->tap = stall_at_many_addresses;
    for (uint8_t host = 10; host < 9 + IKE_PATHS_MAX; host++)
        ike_sim_initiate(net, 0, 1, host);
    ike_sim_initiate(net, 0, 1, 2);
    ike_sim_run(net, IKE_PATHS_MAX * IKE_PATH_STAGGER_MS + IKE_AUTH_WAIT_MS + 100);
    assert_int_equal(ike_sim_status(net, 0, 1).state, IKE_UP);
    ike_pair_finish(net);
}

TEST(replays_from_elsewhere_do_not_keep_a_repeated_response_from_the_peer)
{
    struct net *net = ike_pair_connect(ike_sim_new(1));
    ike_pair_request(net, REQUEST_LIVENESS, &(struct payload_writer){0});
    struct packet *request = ike_pair_recorded[0];
    request->source = ike_sim_path(66).remote;
    for (unsigned i = 0; i < 100; i++)
        ike_sim_deliver(net, request);
    request->source = net->nodes[0].address;
    ike_sim_deliver(net, request);
    assert_int_equal(ike_pair_recorded[ike_pair_recorded_count - 1]->to.remote.bytes[3], 1);
    ike_pair_finish(net);
}

/* Neither has a session, and node 1 knows where node 0 last was. */
static struct net *net_after_a_restart(void)
{
    struct net *net = ike_sim_new(1);
    net->tap = ike_pair_record;
    ike_pair_connect(net);
    net->tap = NULL;
    ike_sim_crash(net, 0);
    ike_sim_crash(net, 1);
    net->nodes[0].links[1].path_count = 0;
    ike_sim_peer(net, 1, 0)->status.path = ike_sim_path(1);
    return net;
}

TEST(requests_forged_from_a_peers_own_address_do_not_keep_it_out)
{
    struct net *net = net_after_a_restart();
    struct packet *forged = ike_pair_recorded[0];
    for (unsigned ms = 0; ms < 1200; ms++) {
        ike_sim_random(forged->bytes + MARKER_SIZE, 8);
        ike_sim_deliver(net, forged);
        if (ms == 1005)
            ike_sim_initiate(net, 0, 1, 2);
        ike_sim_run(net, 1);
    }
    assert_true(ike_sim_one_session(net, 0, 1));
    ike_pair_finish(net);
}

TEST(a_cookie_earned_at_another_port_spends_nothing_of_the_peers)
{
    struct net *net = net_after_a_restart();
    struct ike *ike = net->nodes[1].ike;
    struct packet *request = ike_pair_recorded[0];
    struct tunnel_path peer = ike_sim_path(1), neighbour = peer;
    neighbour.port++;
    struct header header;
    struct payloads payloads, cookie_only;
    struct payload_writer writer = {0};
    assert_true(payloads_read_header(cursor_over(request->bytes, request->size), &header));
    assert_true(payloads_read(header.first, header.body, &payloads));
    dos_guard_write_cookie(ike, 0, &neighbour, &header, &payloads, &writer);
    assert_true(payloads_read(writer.first, cursor_over(writer.bytes, writer.size), &cookie_only));
    payloads.cookie = cookie_only.cookie;
    ike->dos_guard.cookieless.full_at = INT64_MAX / 2;
    assert_int_equal(dos_guard_check(ike, &neighbour, &header, &payloads), DOS_GUARD_ADMIT);
    assert_int_equal(dos_guard_check(ike, &peer, &header, &payloads), DOS_GUARD_ASK_COOKIE);
    ike_pair_finish(net);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(replayed_and_altered_messages_change_nothing),
        cmocka_unit_test(a_replay_of_the_latest_request_is_answered_but_moves_nothing),
        cmocka_unit_test(a_flood_costs_little_and_keeps_no_peer_out),
        cmocka_unit_test(an_init_request_that_is_repeated_after_ike_auth_is_ignored),
        cmocka_unit_test(forged_refusals_change_the_status_only_so_often_and_the_attempt_goes_on),
        cmocka_unit_test(
            requests_of_a_responder_that_failed_authentication_are_refused_and_cost_the_peer_nothing),
        cmocka_unit_test(a_responder_that_failed_authentication_cannot_have_us_send_elsewhere),
        cmocka_unit_test(responders_that_failed_authentication_push_out_none_of_the_peers_sas),
        cmocka_unit_test(responders_that_stall_on_every_other_path_delay_the_peer_only_briefly),
        cmocka_unit_test(replays_from_elsewhere_do_not_keep_a_repeated_response_from_the_peer),
        cmocka_unit_test(requests_forged_from_a_peers_own_address_do_not_keep_it_out),
        cmocka_unit_test(a_cookie_earned_at_another_port_spends_nothing_of_the_peers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
