/* Replays, forgeries and floods, on a simulated clock. */
#include "tests/unit/mesh/ikescene.h"

#include "services/mesh/ike/doorman.h"
#include "services/mesh/ike/opening.h"

TEST(replayed_and_altered_messages_change_nothing)
{
    struct net *net = ikenet_new(1);
    net->tap = ikescene_record;
    ikescene_join(net);
    ikescene_rekey(net, 0);
    ikescene_rekey(net, 1);
    net->tap = NULL;
    for (size_t i = 0; i < ikescene_recorded_count; i++) {
        struct flight *flight = ikescene_recorded[i];
        flight->source = ikenet_path(66).remote;
        ikenet_deliver(net, flight);
        flight->to = ikenet_path(1 + (flight->from - net->nodes));
        ikenet_deliver(net, flight);
        flight->to = ikenet_path(2 - (flight->from - net->nodes));
        for (size_t bit = 0; bit < 8 * (MARKER_SIZE + HEADER_SIZE + 16); bit++) {
            flight->bytes[bit / 8] ^= 1 << bit % 8;
            ikenet_deliver(net, flight);
            flight->bytes[bit / 8] ^= 1 << bit % 8;
        }
    }
    ikenet_run(net, 20000);
    assert_true(ikescene_recorded_count >= 20 && ikenet_one_session(net, 0, 1));
    ikescene_assert_unbroken(net);
    assert_int_equal(net->nodes[0].links[1].moves + net->nodes[1].links[0].moves, 2);
    ikescene_finish(net);
}

TEST(a_replay_of_the_latest_request_is_answered_but_moves_nothing)
{
    struct net *net = ikescene_join(ikenet_new(1));
    ikescene_ask(net, ASK_LIVENESS, &(struct draft){0});
    ikescene_recorded[0]->source = ikenet_path(66).remote;
    int64_t spoke = net->now++;
    for (unsigned i = 0; i < 100; i++)
        ikenet_deliver(net, ikescene_recorded[0]);
    assert_int_equal(ikenet_party(net, 1, 0)->session->spoke, spoke);
    assert_in_range(ikescene_recorded_count, 3, 4);
    assert_memory_equal(ikescene_recorded[2]->bytes, ikescene_recorded[1]->bytes,
                        ikescene_recorded[1]->size);
    assert_int_equal(ikescene_recorded[2]->to.remote.bytes[3], 66);
    assert_int_equal(net->nodes[1].links[0].moves, 1);
    ikescene_finish(net);
}

static struct flight *cookie;
static unsigned key_exchanges, answers;

/* Keeps what node 1 says to the flood off the network. */
static bool watch_flood(struct net *net, struct flight *flight)
{
    if (flight->from != &net->nodes[1] || flight->to.remote.bytes[0] != 198)
        return true;
    answers++;
    if (flight->bytes[IKENET_FIRST_AT] == PAYLOAD_SA)
        key_exchanges++;
    else
        cookie = ikenet_copy(flight);
    return false;
}

/* A request from one of `sources` addresses, which may come back with its cookie. */
static void knock(struct net *net, unsigned sources, bool returns)
{
    struct flight *request = ikescene_recorded[0];
    unsigned source = ikenet_below(sources);
    request->source = (struct address){AF_INET, {198, 18, source >> 8, source & 255}};
    ikenet_random(request->bytes + MARKER_SIZE, 8);
    ikenet_deliver(net, request);
    if (cookie && returns) {
        size_t front = MARKER_SIZE + HEADER_SIZE, size = request->size + cookie->size - front;
        struct flight *again = memory_resize(ikenet_copy(request), 1, sizeof *again + size);
        memcpy(again->bytes + front, cookie->bytes + front, cookie->size - front);
        memcpy(again->bytes + cookie->size, request->bytes + front, request->size - front);
        again->bytes[IKENET_FIRST_AT] = PAYLOAD_NOTIFY;
        again->bytes[front] = PAYLOAD_SA;
        again->size = size;
        draft_store(again->bytes + front - 4, size - MARKER_SIZE, 4);
        ikenet_deliver(net, again);
        free(again);
    }
    free(cookie);
    cookie = NULL;
}

/* 2,000 requests a second for 5 s. After 3 s node 0 dials, and node 1 does not expect it. */
static void flood(unsigned sources, bool returns)
{
    struct net *net = ikenet_new(sources);
    net->tap = ikescene_record;
    ikescene_join(net);
    ikenet_crash(net, 0);
    ikenet_crash(net, 1);
    net->nodes[0].links[1].dial_count = key_exchanges = answers = 0;
    net->tap = watch_flood;
    for (unsigned ms = 0; ms < 5000; ms++) {
        knock(net, sources, returns);
        knock(net, sources, returns);
        if (ms == 3000)
            ikenet_dial(net, 0, 1, 2);
        if (ms == 3200)
            assert_true(ikenet_one_session(net, 0, 1));
        ikenet_run(net, 1);
        assert_true(ike_counters(net->nodes[1].ike).half_open <= IKE_HALF_OPEN_MAX);
    }
    assert_true(ike_counters(net->nodes[1].ike).cookies > 0);
    ikenet_run(net, IKE_AUTH_MS);
    assert_int_equal(ike_counters(net->nodes[1].ike).half_open, 0);
    assert_true(ikenet_one_session(net, 0, 1));
    ikescene_finish(net);
}

TEST(a_flood_costs_little_and_keeps_no_member_out)
{
    flood(60000, false);
    assert_int_equal(key_exchanges, IKE_HALF_OPEN_COOKIES);
    flood(1, true);
    assert_in_range(key_exchanges, IKE_HALF_OPEN_COOKIES + 1, 70);
    assert_in_range(answers, 1, 200);
    flood(40, true);
    assert_in_range(key_exchanges, IKE_HALF_OPEN_MAX + 1, 800);
}

TEST(a_first_request_that_is_repeated_after_its_proof_is_ignored)
{
    struct net *net = ikenet_new(1);
    net->tap = ikescene_record;
    ikescene_join(net);
    size_t sent = ikescene_recorded_count;
    ikenet_deliver(net, ikescene_recorded[0]);
    assert_int_equal(ikescene_recorded_count, sent);
    assert_int_equal(ike_counters(net->nodes[1].ike).half_open, 0);
    ikescene_finish(net);
}

TEST(forged_refusals_change_the_status_only_so_often_and_the_dial_goes_on)
{
    struct net *net = ikenet_new(1);
    net->loss = 100;
    ikenet_dial(net, 0, 1, 2);
    ikenet_run(net, 1);
    net->loss = 0;
    struct header header = {.spi_i = TAILQ_FIRST(&ikenet_party(net, 0, 1)->sas)->spi_i,
                            .exchange = EXCHANGE_INIT,
                            .flags = FLAG_RESPONSE};
    struct buffer refusal = {0};
    for (unsigned i = 0; i < 500; i++) {
        struct draft draft = {0};
        draft_notify(&draft, i % 2 ? NOTIFY_NO_PROPOSAL_CHOSEN : NOTIFY_INVALID_SYNTAX);
        opening_frame(header, &draft, &refusal);
        ikescene_launch(net, 1, refusal.data, refusal.size);
    }
    buffer_free(&refusal);
    ikenet_run(net, net->delay);
    assert_int_equal(net->nodes[0].links[1].changes, IKE_ANSWER_BURST);
    ikenet_run(net, 500);
    assert_true(ikenet_one_session(net, 0, 1));
    ikescene_finish(net);
}

/* Node 2 takes node 1's identity, without its key, and answers node 0's dials of node 1. */
static struct net *net_with_impostor(void)
{
    struct net *net = ikenet_new(1);
    ikenet_party(net, 2, 0)->local_id = ikenet_party(net, 1, 0)->local_id;
    return net;
}

static bool drop_requests_to_delete(struct net *net, struct flight *flight)
{
    return flight->from != &net->nodes[0] || flight->to.remote.bytes[3] != 3 ||
           flight->bytes[IKENET_EXCHANGE_AT] != EXCHANGE_INFORMATIONAL;
}

TEST(requests_of_a_responder_that_failed_authentication_are_refused_and_cost_the_peer_nothing)
{
    struct net *net = net_with_impostor();
    net->tap = drop_requests_to_delete;
    ikenet_dial(net, 0, 1, 3);
    ikenet_dial(net, 0, 1, 2);
    ikenet_run(net, 500);
    assert_int_equal(ikenet_status(net, 0, 1).state, IKE_UP);
    assert_int_equal(ike_counters(net->nodes[0].ike).refused, 1);
    struct sa *impostor = ikenet_party(net, 2, 0)->session->sa;
    unsigned sent = net->nodes[0].datagrams;
    for (unsigned i = 0; i < 2 * IKE_REQUEST_BURST; i++) {
        sa_begin_request(impostor, ASK_LIVENESS);
        exchange_ask(impostor, &(struct draft){0});
        sa_free_request(exchange_finish(impostor));
    }
    ikenet_run(net, net->delay);
    assert_int_equal(net->nodes[0].datagrams, sent);
    assert_true(ikenet_party(net, 0, 1)->request_allowance.full_at <= net->now);
    ikescene_finish(net);
}

static bool answer_from_a_third_address(struct net *net, struct flight *flight)
{
    assert_int_not_equal(flight->to.remote.bytes[3], 66);
    if (flight->from == &net->nodes[2] && flight->bytes[IKENET_EXCHANGE_AT] == EXCHANGE_AUTH)
        flight->source = ikenet_path(66).remote;
    return true;
}

TEST(a_responder_that_failed_authentication_cannot_have_us_send_elsewhere)
{
    struct net *net = net_with_impostor();
    net->tap = answer_from_a_third_address;
    ikenet_dial(net, 0, 1, 3);
    ikenet_run(net, 500);
    assert_contains(ikenet_status(net, 0, 1).problem, "192.0.2.3 signed with another key");
    ikescene_finish(net);
}

TEST(responders_that_failed_authentication_push_out_none_of_the_peers_sas)
{
    struct net *net = net_with_impostor();
    net->tap = drop_requests_to_delete;
    struct tunnel_path paths[] = {ikenet_path(3), ikenet_path(99)};
    ike_initiate(net->nodes[0].ike, 1, &paths[1], 1, net->now);
    uint64_t slow = TAILQ_FIRST(&ikenet_party(net, 0, 1)->sas)->spi_i;
    net->delay = 1;
    for (unsigned i = 0; i < IKE_SAS_MAX + 1; i++) {
        ikenet_crash(net, 2); /* or its own limits would stop it */
        ikenet_party(net, 2, 0)->local_id = ikenet_party(net, 1, 0)->local_id;
        ike_initiate(net->nodes[0].ike, 1, paths, COUNT_OF(paths), net->now);
        net->nodes[0].wake = net->now;
        ikenet_run(net, 10);
    }
    assert_int_equal(ike_counters(net->nodes[0].ike).refused, IKE_SAS_MAX + 1);
    assert_non_null(sa_find(net->nodes[0].ike, slow));
    ikescene_finish(net);
}

/* Node 2 answers IKE_SA_INIT at every address from 192.0.2.10 on, and nothing after that. */
static bool stall_at_many_addresses(struct net *net, struct flight *flight)
{
    if (flight->to.remote.bytes[3] >= 10)
        flight->to = ikenet_path(3);
    if (flight->from != &net->nodes[2])
        return true;
    flight->source = ikenet_path(10).remote;
    return flight->bytes[IKENET_EXCHANGE_AT] == EXCHANGE_INIT;
}

TEST(responders_that_stall_on_every_other_path_delay_the_peer_only_briefly)
{
    struct net *net = ikenet_new(1);
    net->tap = stall_at_many_addresses;
    for (uint8_t host = 10; host < 9 + IKE_PATHS_MAX; host++)
        ikenet_dial(net, 0, 1, host);
    ikenet_dial(net, 0, 1, 2);
    ikenet_run(net, IKE_PATHS_MAX * IKE_DIAL_STAGGER_MS + IKE_AUTH_WAIT_MS + 100);
    assert_int_equal(ikenet_status(net, 0, 1).state, IKE_UP);
    ikescene_finish(net);
}

TEST(replays_from_elsewhere_do_not_keep_a_repeated_response_from_the_peer)
{
    struct net *net = ikescene_join(ikenet_new(1));
    ikescene_ask(net, ASK_LIVENESS, &(struct draft){0});
    struct flight *request = ikescene_recorded[0];
    request->source = ikenet_path(66).remote;
    for (unsigned i = 0; i < 100; i++)
        ikenet_deliver(net, request);
    request->source = net->nodes[0].address;
    ikenet_deliver(net, request);
    assert_int_equal(ikescene_recorded[ikescene_recorded_count - 1]->to.remote.bytes[3], 1);
    ikescene_finish(net);
}

/* Neither has a session, and node 1 knows where node 0 last was. */
static struct net *net_after_a_restart(void)
{
    struct net *net = ikenet_new(1);
    net->tap = ikescene_record;
    ikescene_join(net);
    net->tap = NULL;
    ikenet_crash(net, 0);
    ikenet_crash(net, 1);
    net->nodes[0].links[1].dial_count = 0;
    ikenet_party(net, 1, 0)->status.path = ikenet_path(1);
    return net;
}

TEST(requests_forged_from_a_peers_own_address_do_not_keep_it_out)
{
    struct net *net = net_after_a_restart();
    struct flight *forged = ikescene_recorded[0];
    for (unsigned ms = 0; ms < 1200; ms++) {
        ikenet_random(forged->bytes + MARKER_SIZE, 8);
        ikenet_deliver(net, forged);
        if (ms == 1005)
            ikenet_dial(net, 0, 1, 2);
        ikenet_run(net, 1);
    }
    assert_true(ikenet_one_session(net, 0, 1));
    ikescene_finish(net);
}

TEST(a_cookie_earned_at_another_port_spends_nothing_of_the_peers)
{
    struct net *net = net_after_a_restart();
    struct ike *ike = net->nodes[1].ike;
    struct flight *request = ikescene_recorded[0];
    struct tunnel_path peer = ikenet_path(1), neighbour = peer;
    neighbour.port++;
    struct header header;
    struct payloads payloads, cookie_only;
    struct draft draft = {0};
    assert_true(payloads_read_header(cursor_over(request->bytes, request->size), &header));
    assert_true(payloads_read(header.first, header.body, &payloads));
    doorman_write_cookie(ike, 0, &neighbour, &header, &payloads, &draft);
    assert_true(payloads_read(draft.first, cursor_over(draft.bytes, draft.size), &cookie_only));
    payloads.cookie = cookie_only.cookie;
    ike->doorman.unproven.full_at = INT64_MAX / 2;
    assert_int_equal(doorman_judge(ike, &neighbour, &header, &payloads), DOORMAN_ADMIT);
    assert_int_equal(doorman_judge(ike, &peer, &header, &payloads), DOORMAN_ASK_COOKIE);
    ikescene_finish(net);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(replayed_and_altered_messages_change_nothing),
        cmocka_unit_test(a_replay_of_the_latest_request_is_answered_but_moves_nothing),
        cmocka_unit_test(a_flood_costs_little_and_keeps_no_member_out),
        cmocka_unit_test(a_first_request_that_is_repeated_after_its_proof_is_ignored),
        cmocka_unit_test(forged_refusals_change_the_status_only_so_often_and_the_dial_goes_on),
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
