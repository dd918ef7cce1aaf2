/* The second key exchange: who gets it, what an outsider can do to it, and its rekeys. */
#include "tests/unit/mesh/ike_pair.h"

#include "tests/unit/mesh/kem_standin.h"

#define CLASSIC "aes256gcm16-prfsha256-x25519"
#define HYBRID CLASSIC "-mlkem768"

static struct net *new_net(uint64_t seed, bool first, bool second)
{
    struct net *net = ike_sim_new(seed);
    net->nodes[0].ike->algorithms.hybrid = first;
    net->nodes[1].ike->algorithms.hybrid = second;
    return net;
}

static void assert_suite(struct net *net, const char *suite)
{
    for (unsigned node = 0; node < 2; node++)
        assert_string_equal(ike_sim_status(net, node, !node).suite, suite);
}

TEST(it_is_used_if_both_have_it_and_kept_through_rekeys_in_small_datagrams)
{
    for (unsigned bits = 0; bits < 4; bits++) {
        struct net *net = ike_pair_connect(new_net(bits, bits & 1, bits & 2));
        for (unsigned node = 0; node < 2; node++) {
            assert_suite(net, bits == 3 ? HYBRID : CLASSIC);
            ike_pair_rekey(net, node);
            assert_true(net->nodes[node].largest <= IKE_DATAGRAM_IPV4 - 28);
        }
        assert_suite(net, bits == 3 ? HYBRID : CLASSIC);
        assert_int_equal(ike_sim_status(net, 0, 1).ike_rekeys, 2);
        ike_pair_assert_unbroken(net);
        ike_pair_finish(net);
    }
}

static bool change_secret(struct net *net, struct packet *packet)
{
    struct sa *sa;
    TAILQ_FOREACH (sa, &ike_sim_peer(net, 0, 1)->sas, link)
        if (packet->from == &net->nodes[1] && sa->request && sa->request->kem)
            sa->request->kem->number++;
    return true;
}

TEST(the_keys_depend_on_its_shared_value)
{
    struct net *net = new_net(1, true, true);
    net->tap = change_secret;
    ike_sim_initiate(net, 0, 1, 2);
    ike_sim_run(net, 3000);
    assert_int_equal(ike_sim_status(net, 1, 0).sessions, 0);
    ike_pair_finish(net);

    net = ike_pair_connect(new_net(1, true, true));
    net->tap = change_secret;
    ike_sim_peer(net, 0, 1)->session->sa->rekey_at = net->nodes[0].wake = net->now;
    ike_sim_run(net, 200);
    const struct sa *ours = ike_sim_peer(net, 0, 1)->session->sa,
                    *theirs = ike_sim_peer(net, 1, 0)->session->sa;
    assert_true(ike_sim_status(net, 0, 1).ike_rekeys == 1 && ours->spi_i == theirs->spi_i);
    assert_memory_not_equal(ours->sk_d, theirs->sk_d, crypto_prf_size(ours->suite.prf));
    ike_pair_finish(net);
}

static const char *target;

/* Turns the last of four bytes of IKE_SA_INIT into a number that nobody knows. */
static bool hide(struct net *net, struct packet *packet)
{
    uint8_t *found = memmem(packet->bytes, packet->size, target, 4);
    if (net && found && packet->bytes[IKE_SIM_EXCHANGE_AT] == EXCHANGE_INIT)
        found[3] = 0xee;
    return true;
}

static bool drop_intermediate(struct net *net, struct packet *packet)
{
    return !net || packet->bytes[IKE_SIM_EXCHANGE_AT] != EXCHANGE_INTERMEDIATE;
}

TEST(an_outsider_can_stop_a_handshake_but_not_make_it_do_without)
{
    /* The transform, and INTERMEDIATE_EXCHANGE_SUPPORTED. */
    static const char *const targets[] = {"\x06\0\0\x24", "\0\0\x40\x36", NULL};
    for (size_t i = 0; i < COUNT_OF(targets); i++) {
        struct net *net = new_net(i, true, true);
        target = targets[i];
        net->tap = target ? hide : drop_intermediate;
        ike_sim_initiate(net, 0, 1, 2);
        ike_sim_run(net, 40000);
        assert_true(!ike_sim_status(net, 0, 1).sessions && !ike_sim_status(net, 1, 0).sessions);
        assert_int_equal(ike_sim_status(net, 0, 1).cause,
                         target ? CAUSE_UNTRUSTED : CAUSE_TIMED_OUT);
        net->tap = NULL;
        ike_sim_run(net, 10000);
        assert_suite(net, HYBRID);
        ike_pair_finish(net);
    }
}

TEST(handshakes_and_colliding_rekeys_outlast_loss_copies_and_reordering)
{
    unsigned collisions = 0;
    for (uint64_t seed = 1; seed <= 60; seed++) {
        struct net *net = new_net(seed, true, true);
        net->loss = ike_sim_below(15);
        net->copies = ike_sim_below(30);
        net->jitter = ike_sim_below(200);
        net->packet_every = 100;
        ike_sim_initiate(net, 0, 1, 2);
        while (!ike_sim_status(net, 0, 1).sessions)
            ike_sim_run(net, 10);
        net->nodes[0].links[1].path_count = 0;
        ike_sim_run(net, 20000);
        uint64_t sessions = ike_sim_status(net, 0, 1).sessions;
        for (unsigned node = 0; node < 2; node++) {
            struct session *session = ike_sim_peer(net, node, !node)->session;
            session->sa->rekey_at = net->now + ike_sim_below(100);
            session->sender->rekey_at = net->now + ike_sim_below(1000);
            net->nodes[node].wake = net->now;
            net->nodes[node].links[!node].rejected = 0;
        }
        ike_sim_run(net, 10000);
        net->loss = 0;
        ike_sim_run(net, IKE_REKEYED_MS + IKE_REQUEST_MS);
        assert_true(ike_sim_one_session(net, 0, 1));
        assert_suite(net, HYBRID);
        for (unsigned node = 0; node < 2; node++) {
            struct ike_status status = ike_sim_status(net, node, !node);
            assert_true(status.ike_rekeys && status.child_rekeys);
            assert_int_equal(net->nodes[node].links[!node].rejected, 0);
        }
        assert_int_equal(ike_sim_status(net, 0, 1).sessions, sessions);
        collisions += net->nodes[0].ike->ike_collisions && net->nodes[1].ike->ike_collisions;
        ike_pair_finish(net);
    }
    assert_true(collisions >= 15);
}

TEST(a_followup_without_its_rekey_is_refused_and_ends_nothing)
{
    struct net *net = ike_pair_connect(new_net(1, true, true));
    struct payload_writer writer = {0};
    payloads_add_notify(&writer, NOTIFY_ADDITIONAL_KEY_EXCHANGE);
    payloads_add_number(&writer, 0, 8);
    assert_int_equal(ike_pair_request(net, REQUEST_FOLLOWUP, &writer).error,
                     NOTIFY_STATE_NOT_FOUND);
    ike_pair_rekey(net, 0);
    ike_pair_assert_unbroken(net);
    ike_pair_finish(net);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_is_used_if_both_have_it_and_kept_through_rekeys_in_small_datagrams),
        cmocka_unit_test(the_keys_depend_on_its_shared_value),
        cmocka_unit_test(an_outsider_can_stop_a_handshake_but_not_make_it_do_without),
        cmocka_unit_test(handshakes_and_colliding_rekeys_outlast_loss_copies_and_reordering),
        cmocka_unit_test(a_followup_without_its_rekey_is_refused_and_ends_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
