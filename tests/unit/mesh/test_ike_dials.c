/* The first exchanges, and how their failures are named, on a simulated clock. */
#include "tests/unit/mesh/ikescene.h"

TEST(long_messages_go_in_fragments_over_a_bad_network)
{
    char ids[2][7 + 2 * IKE_ID_SIZE_MAX] = {"keyid:", "keyid:"};
    for (uint64_t seed = 0; seed < 10; seed++) {
        struct net *net = ikenet_new(seed);
        for (unsigned node = 0; node < 2; node++)
            memset(ids[node] + 6, '1' + (int)node, 2 * IKE_ID_SIZE_MAX);
        for (unsigned node = 0; node < 2; node++)
            ikenet_introduce(net, node, !node, ids[node], ids[!node]);
        net->loss = net->copies = 20;
        net->jitter = 100;
        ikenet_dial(net, 0, 1, 2);
        ikenet_run(net, 25000);
        assert_int_equal(ikenet_status(net, 0, 1).state, IKE_UP);
        for (unsigned node = 0; node < 2; node++) {
            assert_true(net->nodes[node].fragments >= 2);
            assert_int_equal(net->nodes[node].largest, IKE_DATAGRAM_IPV4 - 28);
        }
        ikescene_finish(net);
    }
}

static void assert_refused(struct net *net, const char *dialler, const char *answerer)
{
    ikenet_dial(net, 0, 1, 2);
    ikenet_run(net, 20500);
    for (unsigned node = 0; node < 2; node++)
        assert_int_equal(ikenet_status(net, node, !node).state, IKE_DOWN);
    assert_int_equal(ikenet_status(net, 0, 1).sessions, 0);
    assert_contains(ikenet_status(net, 0, 1).problem, dialler);
    const char *problem = ikenet_status(net, 1, 0).problem;
    assert_contains(*problem ? problem : ike_counters(net->nodes[1].ike).refusal, answerer);
    ikescene_finish(net);
}

TEST(a_wrong_key_is_refused_and_named_at_both_ends)
{
    struct net *net = ikenet_new(1);
    memcpy(ikenet_party(net, 1, 0)->key, net->nodes[2].public_key, OVERLAY_KEY_SIZE);
    assert_refused(net, "192.0.2.2 refused this node's key", "192.0.2.1 signed with another key");
    net = ikenet_new(2);
    memcpy(ikenet_party(net, 0, 1)->key, net->nodes[2].public_key, OVERLAY_KEY_SIZE);
    assert_refused(net, "192.0.2.2 signed with another key", "refused this node's key");
}

TEST(other_causes_are_named)
{
    struct net *net = ikenet_new(1);
    ikenet_introduce(net, 0, 1, "stranger.example", NULL);
    assert_refused(net, "key or identity", "unknown identity, \"stranger.example\"");
    net = ikenet_new(2);
    ikenet_introduce(net, 0, 1, NULL, "other.example");
    assert_refused(net, "key or identity", "asked for \"other.example\"");
    net = ikenet_new(3);
    net->nodes[0].ike->taste.prfs[1] = 0;
    net->nodes[1].ike->taste.prfs[0] = PRF_SHA384;
    assert_refused(net, "no proposal in common", "no proposal in common");
    net = ikenet_new(4);
    net->loss = 100;
    assert_refused(net, "no answer", "");
}

static unsigned altered_node;

/* Nothing but the signatures can notice a reserved bit. */
static bool alter_reserved_bit(struct net *net, struct flight *flight)
{
    if (flight->bytes[IKENET_EXCHANGE_AT] == EXCHANGE_INIT &&
        flight->from == &net->nodes[altered_node])
        flight->bytes[MARKER_SIZE + HEADER_SIZE + 1] ^= 1;
    return true;
}

TEST(a_changed_first_message_fails_the_signature)
{
    for (unsigned node = 0; node < 2; node++) {
        struct net *net = ikenet_new(1);
        net->tap = alter_reserved_bit;
        altered_node = node;
        assert_refused(net, "key", "key");
    }
}

TEST(a_dial_that_reaches_another_member_disturbs_nobody)
{
    struct net *net = ikenet_new(1);
    ikenet_dial(net, 0, 2, 3);
    ikenet_run(net, 1000);
    ikenet_dial(net, 0, 1, 3);
    ikenet_dial(net, 0, 1, 99);
    ikescene_join(net);
    ikenet_run(net, 20000);
    assert_true(ikenet_one_session(net, 0, 2));
    assert_int_equal(ike_counters(net->nodes[2].ike).refused, 1);
    assert_int_equal(net->nodes[2].links[0].changes, 1);
    assert_string_equal(ikenet_status(net, 0, 1).problem, "");
    ikescene_finish(net);
}

static bool mute_after_init(struct net *net, struct flight *flight)
{
    return flight->from != &net->nodes[2] || flight->bytes[IKENET_EXCHANGE_AT] == EXCHANGE_INIT;
}

TEST(a_path_that_stalls_or_is_last_of_many_does_not_stop_a_dial)
{
    struct net *net = ikenet_new(1);
    net->tap = mute_after_init;
    ikenet_dial(net, 0, 1, 3);
    for (uint8_t host = 10; host < 8 + IKE_PATHS_MAX; host++)
        ikenet_dial(net, 0, 1, host);
    ikenet_dial(net, 0, 1, 2);
    ikenet_run(net, 4000);
    assert_int_equal(ikenet_status(net, 0, 1).state, IKE_UP);
    ikescene_finish(net);
}

/* Node 0 dials once, 400 ms away, and so sends its request twice. Node 1 wants cookies for the next
 * `busy_ms`. Returns when it has answered the first copy. */
static void dial_into_cookies(struct net *net, int64_t busy_ms)
{
    net->delay = 200;
    net->nodes[1].ike->doorman.unproven.full_at =
        net->now + busy_ms + (IKE_UNPROVEN_BURST - 1) * IKE_UNPROVEN_EVERY_MS;
    ikenet_dial(net, 0, 1, 2);
    ikenet_run(net, 300);
    net->nodes[0].links[1].dial_count = 0;
    assert_int_equal(ike_counters(net->nodes[1].ike).cookies, 1);
}

static bool lose_returned_cookies(struct net *net, struct flight *flight)
{
    return flight->from != &net->nodes[0] || flight->bytes[IKENET_FIRST_AT] != PAYLOAD_NOTIFY;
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
        struct net *net = ikenet_new(i);
        net->tap = cases[i].lossy ? lose_returned_cookies : NULL;
        net->now +=
            IKE_COOKIE_SECRET_MS - net->now % IKE_COOKIE_SECRET_MS - cases[i].before_new_cookies;
        dial_into_cookies(net, cases[i].busy_ms);
        ikenet_run(net, 3000);
        assert_int_equal(ike_counters(net->nodes[1].ike).refused, 0);
        ikescene_assert_unbroken(net);
        ikescene_finish(net);
    }
}

TEST(a_responder_that_does_not_allow_for_that_race_is_dialled_again_without_blame)
{
    struct net *net = ikenet_new(1);
    dial_into_cookies(net, 300);
    net->nodes[1].ike->doorman.secret[0] ^= 1;
    ikenet_run(net, 3000);
    assert_int_equal(ike_counters(net->nodes[1].ike).refused, 1);
    assert_true(ikenet_one_session(net, 0, 1));
    assert_int_equal(net->nodes[0].links[1].changes, 1);
    ikescene_finish(net);
}

TEST(a_wrong_key_is_still_named_behind_cookies)
{
    struct net *net = ikenet_new(1);
    memcpy(ikenet_party(net, 1, 0)->key, net->nodes[2].public_key, OVERLAY_KEY_SIZE);
    dial_into_cookies(net, 20000);
    ikenet_run(net, 10000);
    assert_int_equal(ike_counters(net->nodes[1].ike).refused, 2);
    assert_contains(ikenet_status(net, 0, 1).problem, "refused this node's key");
    assert_contains(ikenet_status(net, 1, 0).problem, "signed with another key");
    ikescene_finish(net);
}

/* Puts an error that nobody knows in front of node 1's response to IKE_AUTH. */
static bool add_unknown_error(struct net *net, struct flight *flight)
{
    static uint8_t space[IKE_MESSAGE_SIZE_MAX];
    struct header header;
    struct envelope opened;
    assert_true(payloads_read_header(cursor_over(flight->bytes, flight->size), &header));
    if (flight->from != &net->nodes[1] || header.exchange != EXCHANGE_AUTH)
        return true;
    struct sa *sa = sa_find(flight->from->ike, header.spi_r);
    assert_true(envelope_open(&sa->out, &header, space, &opened));
    struct buffer plain = {0}, sealed = {0};
    buffer_add(&plain, (uint8_t[]){opened.first, 0, 0, 8, 0, 0, 0x20, 0}, 8);
    buffer_add(&plain, opened.plain.next, opened.plain.left);
    header.first = PAYLOAD_NOTIFY;
    envelope_seal(&sa->out, &header, cursor_over(plain.data, plain.size), SIZE_MAX, &sealed);
    ikescene_launch(net, 1, sealed.data + 2, sealed.size - 2);
    buffer_free(&plain);
    buffer_free(&sealed);
    return false;
}

TEST(an_unknown_error_fails_the_request_whatever_comes_with_it)
{
    struct net *net = ikenet_new(1);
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
        cmocka_unit_test(a_dial_that_reaches_another_member_disturbs_nobody),
        cmocka_unit_test(a_path_that_stalls_or_is_last_of_many_does_not_stop_a_dial),
        cmocka_unit_test(a_repeated_request_that_races_a_cookie_does_not_fail_the_signature),
        cmocka_unit_test(
            a_responder_that_does_not_allow_for_that_race_is_dialled_again_without_blame),
        cmocka_unit_test(a_wrong_key_is_still_named_behind_cookies),
        cmocka_unit_test(an_unknown_error_fails_the_request_whatever_comes_with_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
