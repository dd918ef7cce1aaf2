/* IKE_SA_INIT and IKE_AUTH, and how their failures are reported, on a simulated clock. */
#include "tests/unit/mesh/ike_pair.h"

TEST(long_messages_go_in_fragments_over_a_bad_network)
{
    char ids[2][7 + 2 * IKE_ID_SIZE_MAX] = {"keyid:", "keyid:"};
    for (uint64_t seed = 0; seed < 10; seed++) {
        struct net *net = ike_sim_new(seed);
        for (unsigned node = 0; node < 2; node++)
            memset(ids[node] + 6, '1' + (int)node, 2 * IKE_ID_SIZE_MAX);
        for (unsigned node = 0; node < 2; node++)
            ike_sim_add_peer(net, node, !node, ids[node], ids[!node]);
        net->loss = net->copies = 20;
        net->jitter = 100;
        ike_sim_initiate(net, 0, 1, 2);
        ike_sim_run(net, 25000);
        assert_int_equal(ike_sim_status(net, 0, 1).state, IKE_UP);
        for (unsigned node = 0; node < 2; node++) {
            assert_true(net->nodes[node].fragments >= 2);
            assert_int_equal(net->nodes[node].largest, IKE_DATAGRAM_IPV4 - 28);
        }
        ike_pair_finish(net);
    }
}

static void assert_refused(struct net *net, const char *initiator, const char *responder)
{
    ike_sim_initiate(net, 0, 1, 2);
    ike_sim_run(net, 20500);
    for (unsigned node = 0; node < 2; node++)
        assert_int_equal(ike_sim_status(net, node, !node).state, IKE_DOWN);
    assert_int_equal(ike_sim_status(net, 0, 1).sessions, 0);
    assert_contains(ike_sim_status(net, 0, 1).problem, initiator);
    const char *problem = ike_sim_status(net, 1, 0).problem;
    assert_contains(*problem ? problem : ike_counters(net->nodes[1].ike).refusal, responder);
    ike_pair_finish(net);
}

TEST(a_wrong_key_is_refused_and_named_at_both_ends)
{
    struct net *net = ike_sim_new(1);
    memcpy(ike_sim_peer(net, 1, 0)->key, net->nodes[2].public_key, OVERLAY_KEY_SIZE);
    assert_refused(net, "192.0.2.2 refused this node's key", "192.0.2.1 signed with another key");
    net = ike_sim_new(2);
    memcpy(ike_sim_peer(net, 0, 1)->key, net->nodes[2].public_key, OVERLAY_KEY_SIZE);
    assert_refused(net, "192.0.2.2 signed with another key", "refused this node's key");
}

TEST(other_causes_are_named)
{
    struct net *net = ike_sim_new(1);
    ike_sim_add_peer(net, 0, 1, "stranger.example", NULL);
    assert_refused(net, "key or identity", "unknown identity, \"stranger.example\"");
    net = ike_sim_new(2);
    ike_sim_add_peer(net, 0, 1, NULL, "other.example");
    assert_refused(net, "key or identity", "asked for \"other.example\"");
    net = ike_sim_new(3);
    net->nodes[0].ike->algorithms.prfs[1] = 0;
    net->nodes[1].ike->algorithms.prfs[0] = PRF_SHA384;
    assert_refused(net, "no proposal in common", "no proposal in common");
    net = ike_sim_new(4);
    net->loss = 100;
    assert_refused(net, "no answer", "");
}

static unsigned altered_node;

/* Nothing but the signatures can notice a reserved bit. */
static bool alter_reserved_bit(struct net *net, struct packet *packet)
{
    if (packet->bytes[IKE_SIM_EXCHANGE_AT] == EXCHANGE_INIT &&
        packet->from == &net->nodes[altered_node])
        packet->bytes[MARKER_SIZE + HEADER_SIZE + 1] ^= 1;
    return true;
}

TEST(a_changed_first_message_fails_the_signature)
{
    for (unsigned node = 0; node < 2; node++) {
        struct net *net = ike_sim_new(1);
        net->tap = alter_reserved_bit;
        altered_node = node;
        assert_refused(net, "key", "key");
    }
}

TEST(an_attempt_that_reaches_another_peer_disturbs_nobody)
{
    struct net *net = ike_sim_new(1);
    ike_sim_initiate(net, 0, 2, 3);
    ike_sim_run(net, 1000);
    ike_sim_initiate(net, 0, 1, 3);
    ike_sim_initiate(net, 0, 1, 99);
    ike_pair_connect(net);
    ike_sim_run(net, 20000);
    assert_true(ike_sim_one_session(net, 0, 2));
    assert_int_equal(ike_counters(net->nodes[2].ike).refused, 1);
    assert_int_equal(net->nodes[2].links[0].changes, 1);
    assert_string_equal(ike_sim_status(net, 0, 1).problem, "");
    ike_pair_finish(net);
}

static bool mute_after_init(struct net *net, struct packet *packet)
{
    return packet->from != &net->nodes[2] || packet->bytes[IKE_SIM_EXCHANGE_AT] == EXCHANGE_INIT;
}

TEST(a_path_that_stalls_or_is_last_of_many_does_not_stop_a_handshake)
{
    struct net *net = ike_sim_new(1);
    net->tap = mute_after_init;
    ike_sim_initiate(net, 0, 1, 3);
    for (uint8_t host = 10; host < 8 + IKE_PATHS_MAX; host++)
        ike_sim_initiate(net, 0, 1, host);
    ike_sim_initiate(net, 0, 1, 2);
    ike_sim_run(net, 4000);
    assert_int_equal(ike_sim_status(net, 0, 1).state, IKE_UP);
    ike_pair_finish(net);
}

/* Node 0 initiates once, 400 ms away, and so sends its request twice. Node 1 wants cookies for the
 * next `busy_ms`. Returns when it has answered the first copy. */
static void initiate_into_cookies(struct net *net, int64_t busy_ms)
{
    net->delay = 200;
    net->nodes[1].ike->dos_guard.cookieless.full_at =
        net->now + busy_ms + (IKE_COOKIELESS_RATE.burst - 1) * IKE_COOKIELESS_RATE.every_ms;
    ike_sim_initiate(net, 0, 1, 2);
    ike_sim_run(net, 300);
    net->nodes[0].links[1].path_count = 0;
    assert_int_equal(ike_counters(net->nodes[1].ike).cookies, 1);
}

static bool lose_returned_cookies(struct net *net, struct packet *packet)
{
    return packet->from != &net->nodes[0] || packet->bytes[IKE_SIM_FIRST_AT] != PAYLOAD_NOTIFY;
}

TEST(a_repeated_request_that_races_a_cookie_does_not_fail_the_signature)
{
    static const struct {
        int64_t before_new_cookies, busy_ms;
        bool lossy;
    } cases[] = {
        {10000, 300, false}, /* the second copy is admitted without a cookie */
        {10000, 300, true},
        {500, 300, false},  /* and the cookie is of the period before the proof */
        {300, 9000, false}, /* each copy draws another cookie */
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct net *net = ike_sim_new(i);
        net->tap = cases[i].lossy ? lose_returned_cookies : NULL;
        net->now +=
            IKE_COOKIE_SECRET_MS - net->now % IKE_COOKIE_SECRET_MS - cases[i].before_new_cookies;
        initiate_into_cookies(net, cases[i].busy_ms);
        ike_sim_run(net, 3000);
        assert_int_equal(ike_counters(net->nodes[1].ike).refused, 0);
        ike_pair_assert_unbroken(net);
        ike_pair_finish(net);
    }
}

TEST(a_responder_that_does_not_allow_for_that_race_is_tried_again_without_blame)
{
    struct net *net = ike_sim_new(1);
    initiate_into_cookies(net, 300);
    net->nodes[1].ike->dos_guard.secret[0] ^= 1;
    ike_sim_run(net, 3000);
    assert_int_equal(ike_counters(net->nodes[1].ike).refused, 1);
    assert_true(ike_sim_one_session(net, 0, 1));
    assert_int_equal(net->nodes[0].links[1].changes, 1);
    ike_pair_finish(net);
}

TEST(a_wrong_key_is_still_named_behind_cookies)
{
    struct net *net = ike_sim_new(1);
    memcpy(ike_sim_peer(net, 1, 0)->key, net->nodes[2].public_key, OVERLAY_KEY_SIZE);
    initiate_into_cookies(net, 20000);
    ike_sim_run(net, 10000);
    assert_int_equal(ike_counters(net->nodes[1].ike).refused, 2);
    assert_contains(ike_sim_status(net, 0, 1).problem, "refused this node's key");
    assert_contains(ike_sim_status(net, 1, 0).problem, "signed with another key");
    ike_pair_finish(net);
}

/* Puts an error that nobody knows in front of node 1's response to IKE_AUTH. */
static bool add_unknown_error(struct net *net, struct packet *packet)
{
    static uint8_t space[IKE_MESSAGE_SIZE_MAX];
    struct header header;
    struct sk_payload opened;
    assert_true(payloads_read_header(cursor_over(packet->bytes, packet->size), &header));
    if (packet->from != &net->nodes[1] || header.exchange != EXCHANGE_AUTH)
        return true;
    struct sa *sa = sa_find(packet->from->ike, header.spi_r);
    assert_true(sk_payload_open(&sa->out, &header, space, &opened));
    struct buffer plain = {0}, sealed = {0};
    buffer_add(&plain, (uint8_t[]){opened.first, 0, 0, 8, 0, 0, 0x20, 0}, 8);
    buffer_add(&plain, opened.plain.next, opened.plain.left);
    header.first = PAYLOAD_NOTIFY;
    sk_payload_seal(&sa->out, &header, cursor_over(plain.data, plain.size), SIZE_MAX, &sealed);
    ike_pair_transmit(net, 1, sealed.data + 2, sealed.size - 2);
    buffer_free(&plain);
    buffer_free(&sealed);
    return false;
}

TEST(an_unknown_error_fails_the_request_whatever_comes_with_it)
{
    struct net *net = ike_sim_new(1);
    net->tap = add_unknown_error;
    assert_refused(net, "refused the tunnel", "ended the session");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(long_messages_go_in_fragments_over_a_bad_network),
        cmocka_unit_test(a_wrong_key_is_refused_and_named_at_both_ends),
        cmocka_unit_test(other_causes_are_named),
        cmocka_unit_test(a_changed_first_message_fails_the_signature),
        cmocka_unit_test(an_attempt_that_reaches_another_peer_disturbs_nobody),
        cmocka_unit_test(a_path_that_stalls_or_is_last_of_many_does_not_stop_a_handshake),
        cmocka_unit_test(a_repeated_request_that_races_a_cookie_does_not_fail_the_signature),
        cmocka_unit_test(
            a_responder_that_does_not_allow_for_that_race_is_tried_again_without_blame),
        cmocka_unit_test(a_wrong_key_is_still_named_behind_cookies),
        cmocka_unit_test(an_unknown_error_fails_the_request_whatever_comes_with_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
