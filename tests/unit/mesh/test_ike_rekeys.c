/* Rekeys and lifetimes, on a simulated clock. */
#include "tests/unit/mesh/ike_pair.h"

TEST(every_suite_is_agreed_and_rekeyed_from_each_end)
{
    for (unsigned bits = 0; bits < 16; bits++) {
        struct net *net = ike_sim_new(bits);
        net->nodes[1].ike->algorithms =
            (struct algorithms){{bits & 1 ? CIPHER_CHACHA20_POLY1305 : CIPHER_AES_GCM_16},
                                {bits & 2 ? PRF_SHA384 : PRF_SHA256},
                                {bits & 4 ? GROUP_P256 : GROUP_X25519},
                                .pfs = bits & 8};
        ike_pair_connect(net);
        ike_pair_rekey(net, 0);
        ike_pair_rekey(net, 1);
        ike_pair_assert_unbroken(net);
        struct ike_status status = ike_sim_status(net, 0, 1);
        assert_contains(status.suite, bits & 1 ? "chacha20poly1305-" : "aes256gcm16-");
        assert_contains(status.suite, bits & 2 ? "-prfsha384-" : "-prfsha256-");
        assert_contains(status.suite, bits & 4 ? "-ecp256" : "-x25519");
        assert_true(status.child_rekeys == 2 && status.ike_rekeys == 2);
        assert_false(net->nodes[0].links[1].sender->narrowed);
        ike_pair_finish(net);
    }
}

TEST(a_rekey_follows_the_peer_to_another_group)
{
    struct net *net = ike_pair_connect(ike_sim_new(1));
    net->nodes[1].ike->algorithms.groups[0] = GROUP_P256;
    ike_pair_rekey(net, 0);
    ike_pair_assert_unbroken(net);
    assert_contains(ike_sim_status(net, 0, 1).suite, "ecp256");
    assert_int_equal(ike_sim_peer(net, 0, 1)->session->child_group, GROUP_P256);
    assert_int_equal(ike_sim_status(net, 0, 1).child_rekeys, 1);
    ike_pair_finish(net);
}

TEST(rekeys_come_in_the_last_tenth_of_a_lifetime_and_not_together)
{
    struct net *net = ike_pair_connect(ike_sim_new(1));
    struct session *ours = ike_sim_peer(net, 0, 1)->session,
                   *theirs = ike_sim_peer(net, 1, 0)->session;
    assert_true(llabs(ours->sender->rekey_at - theirs->sender->rekey_at) > 1000);
    ike_sim_run(net, IKE_CHILD_LIFETIME_MS / 10 * 9 - 2000);
    assert_int_equal(ike_sim_status(net, 0, 1).child_rekeys, 0);
    ike_sim_run(net, IKE_CHILD_LIFETIME_MS / 10 + 2000);
    assert_int_equal(ike_sim_status(net, 0, 1).child_rekeys, 1);
    ike_sim_run(net, IKE_SA_LIFETIME_MS - IKE_CHILD_LIFETIME_MS);
    assert_int_equal(ike_sim_status(net, 0, 1).ike_rekeys, 1);
    ike_pair_assert_unbroken(net);
    ike_pair_finish(net);
}

static void drop_common_ciphers(struct net *net)
{
    net->nodes[0].links[1].path_count = 0;
    net->nodes[0].ike->algorithms.ciphers[1] = 0;
    net->nodes[1].ike->algorithms.ciphers[0] = CIPHER_CHACHA20_POLY1305;
}

TEST(keys_that_cannot_be_renewed_end)
{
    for (unsigned child = 0; child < 2; child++) {
        struct net *net = ike_sim_new(1);
        ike_set_lifetimes(net->nodes[0].ike, child ? 10000 : 0, child ? 0 : 10000);
        drop_common_ciphers(ike_pair_connect(net));
        ike_sim_run(net, 10000 + IKE_GRACE_MS - 2000);
        ike_pair_assert_unbroken(net);
        ike_sim_run(net, 2000);
        assert_int_equal(ike_sim_status(net, 1, 0).state, IKE_DOWN);
        assert_contains(ike_sim_status(net, 0, 1).problem, "did not renew");
        ike_pair_finish(net);
    }
}

TEST(half_of_the_sequence_numbers_bring_a_rekey_and_all_of_them_the_end)
{
    struct net *net = ike_pair_connect(ike_sim_new(1));
    net->nodes[1].links[0].traffic.sequence = IKE_SEQUENCE_REKEY;
    ike_sim_run(net, 4000);
    assert_int_equal(ike_sim_status(net, 1, 0).child_rekeys, 1);
    ike_pair_assert_unbroken(net);
    drop_common_ciphers(net);
    net->nodes[1].links[0].traffic.sequence = IKE_SEQUENCE_END;
    ike_sim_run(net, 4000);
    assert_int_equal(ike_sim_status(net, 0, 1).state, IKE_DOWN);
    ike_pair_finish(net);
}

static struct child_sa *sender_of(struct net *net, unsigned node)
{
    return ike_sim_peer(net, node, !node)->session->sender;
}

TEST(a_rekey_that_asks_for_less_than_the_old_child_is_refused)
{
    struct net *net = ike_pair_connect(ike_sim_new(1));
    sender_of(net, 0)->keys.local.count = 1;
    sender_of(net, 0)->rekey_at = net->nodes[0].wake = net->now;
    ike_sim_run(net, 1000);
    assert_int_equal(ike_sim_status(net, 1, 0).child_rekeys, 0);
    assert_false(net->nodes[1].links[0].sender->narrowed);
    ike_pair_assert_unbroken(net);
    ike_pair_finish(net);
}

TEST(a_rekey_that_is_granted_less_than_the_old_child_ends_the_session)
{
    struct net *net = ike_pair_connect(ike_sim_new(1));
    net->nodes[0].links[1].path_count = 0;
    /* Node 1 grants what it is asked, so node 0 asks for less and then forgets that it did. */
    sender_of(net, 0)->keys.local.count = sender_of(net, 1)->keys.remote.count = 1;
    sender_of(net, 0)->rekey_at = net->nodes[0].wake = net->now;
    ike_sim_run(net, 1);
    sender_of(net, 0)->keys.local.count = 2;
    ike_sim_peer(net, 0, 1)->session->sa->request->local.count = 2;
    ike_sim_run(net, 1000);
    assert_int_equal(ike_sim_status(net, 0, 1).state, IKE_DOWN);
    assert_int_equal(ike_sim_status(net, 1, 0).state, IKE_DOWN);
    ike_pair_finish(net);
}

static bool lose_deletions_by_node_0(struct net *net, struct packet *packet)
{
    return packet->from != &net->nodes[0] ||
           packet->bytes[IKE_SIM_EXCHANGE_AT] != EXCHANGE_INFORMATIONAL;
}

TEST(a_replaced_child_does_not_send_beyond_its_lifetime)
{
    struct net *net = ike_pair_connect(ike_sim_new(1));
    net->tap = lose_deletions_by_node_0;
    struct child_sa *old = sender_of(net, 1);
    old->expires = net->now + 1000;
    sender_of(net, 0)->rekey_at = net->nodes[0].wake = net->now;
    ike_sim_run(net, 999);
    assert_ptr_equal(sender_of(net, 1), old);
    ike_sim_run(net, 1);
    assert_ptr_not_equal(sender_of(net, 1), old);
    ike_pair_finish(net);
}

TEST(a_replaced_ike_sa_is_deleted_at_the_end_of_its_lifetime)
{
    struct net *net = ike_pair_connect(ike_sim_new(1));
    net->tap = lose_deletions_by_node_0;
    struct sa *old = ike_sim_peer(net, 1, 0)->session->sa;
    old->until = net->now + 1000;
    ike_sim_peer(net, 0, 1)->session->sa->rekey_at = net->nodes[0].wake = net->now;
    ike_sim_run(net, 999);
    assert_int_equal(old->state, SA_REKEYED);
    ike_sim_run(net, 1);
    assert_int_equal(old->state, SA_CLOSING);
    ike_pair_finish(net);
}

TEST(half_of_the_message_ids_bring_a_rekey_or_else_the_end)
{
    for (unsigned renewable = 0; renewable < 2; renewable++) {
        struct net *net = ike_pair_connect(ike_sim_new(1));
        if (!renewable)
            drop_common_ciphers(net);
        ike_sim_peer(net, 0, 1)->session->sa->next_id_out = IKE_MESSAGE_ID_REKEY - 1;
        ike_sim_peer(net, 1, 0)->session->sa->next_id_in = IKE_MESSAGE_ID_REKEY - 1;
        ike_pair_send(net, REQUEST_LIVENESS, &(struct payload_writer){0});
        ike_sim_run(net, IKE_GRACE_MS + 1000);
        assert_int_equal(ike_sim_status(net, 1, 0).ike_rekeys, renewable);
        assert_int_equal(ike_sim_status(net, 1, 0).state, renewable ? IKE_UP : IKE_DOWN);
        ike_pair_finish(net);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_suite_is_agreed_and_rekeyed_from_each_end),
        cmocka_unit_test(a_rekey_follows_the_peer_to_another_group),
        cmocka_unit_test(rekeys_come_in_the_last_tenth_of_a_lifetime_and_not_together),
        cmocka_unit_test(keys_that_cannot_be_renewed_end),
        cmocka_unit_test(half_of_the_sequence_numbers_bring_a_rekey_and_all_of_them_the_end),
        cmocka_unit_test(a_rekey_that_asks_for_less_than_the_old_child_is_refused),
        cmocka_unit_test(a_rekey_that_is_granted_less_than_the_old_child_ends_the_session),
        cmocka_unit_test(a_replaced_child_does_not_send_beyond_its_lifetime),
        cmocka_unit_test(a_replaced_ike_sa_is_deleted_at_the_end_of_its_lifetime),
        cmocka_unit_test(half_of_the_message_ids_bring_a_rekey_or_else_the_end),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
