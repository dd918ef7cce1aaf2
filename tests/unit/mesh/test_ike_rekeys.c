/* Rekeys and lifetimes, on a simulated clock. */
#include "tests/unit/mesh/ikescene.h"

TEST(every_suite_is_agreed_and_rekeyed_from_each_end)
{
    for (unsigned bits = 0; bits < 16; bits++) {
        struct net *net = ikenet_new(bits);
        net->nodes[1].ike->taste =
            (struct taste){{bits & 1 ? CIPHER_CHACHA20_POLY1305 : CIPHER_AES_GCM_16},
                           {bits & 2 ? PRF_SHA384 : PRF_SHA256},
                           {bits & 4 ? GROUP_P256 : GROUP_X25519},
                           bits & 8};
        ikescene_join(net);
        ikescene_rekey(net, 0);
        ikescene_rekey(net, 1);
        ikescene_assert_unbroken(net);
        struct ike_status status = ikenet_status(net, 0, 1);
        assert_contains(status.suite, bits & 1 ? "chacha20poly1305-" : "aes256gcm16-");
        assert_contains(status.suite, bits & 2 ? "-prfsha384-" : "-prfsha256-");
        assert_contains(status.suite, bits & 4 ? "-ecp256" : "-x25519");
        assert_true(status.child_rekeys == 2 && status.ike_rekeys == 2);
        assert_false(net->nodes[0].links[1].sender->narrowed);
        ikescene_finish(net);
    }
}

TEST(a_rekey_follows_the_peer_to_another_group)
{
    struct net *net = ikescene_join(ikenet_new(1));
    net->nodes[1].ike->taste.groups[0] = GROUP_P256;
    ikescene_rekey(net, 0);
    ikescene_assert_unbroken(net);
    assert_contains(ikenet_status(net, 0, 1).suite, "ecp256");
    assert_int_equal(ikenet_party(net, 0, 1)->session->child_group, GROUP_P256);
    assert_int_equal(ikenet_status(net, 0, 1).child_rekeys, 1);
    ikescene_finish(net);
}

TEST(rekeys_come_in_the_last_tenth_of_a_lifetime_and_not_together)
{
    struct net *net = ikescene_join(ikenet_new(1));
    struct session *ours = ikenet_party(net, 0, 1)->session,
                   *theirs = ikenet_party(net, 1, 0)->session;
    assert_true(llabs(ours->sender->rekey_at - theirs->sender->rekey_at) > 1000);
    ikenet_run(net, IKE_CHILD_LIFETIME_MS / 10 * 9 - 2000);
    assert_int_equal(ikenet_status(net, 0, 1).child_rekeys, 0);
    ikenet_run(net, IKE_CHILD_LIFETIME_MS / 10 + 2000);
    assert_int_equal(ikenet_status(net, 0, 1).child_rekeys, 1);
    ikenet_run(net, IKE_SA_LIFETIME_MS - IKE_CHILD_LIFETIME_MS);
    assert_int_equal(ikenet_status(net, 0, 1).ike_rekeys, 1);
    ikescene_assert_unbroken(net);
    ikescene_finish(net);
}

static void lose_common_ground(struct net *net)
{
    net->nodes[0].links[1].dial_count = 0;
    net->nodes[0].ike->taste.ciphers[1] = 0;
    net->nodes[1].ike->taste.ciphers[0] = CIPHER_CHACHA20_POLY1305;
}

TEST(keys_that_cannot_be_renewed_end)
{
    for (unsigned child = 0; child < 2; child++) {
        struct net *net = ikenet_new(1);
        ike_set_lifetimes(net->nodes[0].ike, child ? 10000 : 0, child ? 0 : 10000);
        lose_common_ground(ikescene_join(net));
        ikenet_run(net, 10000 + IKE_GRACE_MS - 2000);
        ikescene_assert_unbroken(net);
        ikenet_run(net, 2000);
        assert_int_equal(ikenet_status(net, 1, 0).state, IKE_DOWN);
        assert_contains(ikenet_status(net, 0, 1).problem, "did not renew");
        ikescene_finish(net);
    }
}

TEST(half_of_the_sequence_numbers_bring_a_rekey_and_all_of_them_the_end)
{
    struct net *net = ikescene_join(ikenet_new(1));
    net->nodes[1].links[0].traffic.sequence = IKE_SEQUENCE_REKEY;
    ikenet_run(net, 4000);
    assert_int_equal(ikenet_status(net, 1, 0).child_rekeys, 1);
    ikescene_assert_unbroken(net);
    lose_common_ground(net);
    net->nodes[1].links[0].traffic.sequence = IKE_SEQUENCE_END;
    ikenet_run(net, 4000);
    assert_int_equal(ikenet_status(net, 0, 1).state, IKE_DOWN);
    ikescene_finish(net);
}

static struct child *sender_of(struct net *net, unsigned node)
{
    return ikenet_party(net, node, !node)->session->sender;
}

TEST(a_rekey_that_asks_for_less_than_the_old_child_is_refused)
{
    struct net *net = ikescene_join(ikenet_new(1));
    sender_of(net, 0)->keys.local.count = 1;
    sender_of(net, 0)->rekey_at = net->nodes[0].wake = net->now;
    ikenet_run(net, 1000);
    assert_int_equal(ikenet_status(net, 1, 0).child_rekeys, 0);
    assert_false(net->nodes[1].links[0].sender->narrowed);
    ikescene_assert_unbroken(net);
    ikescene_finish(net);
}

TEST(a_rekey_that_is_granted_less_than_the_old_child_ends_the_session)
{
    struct net *net = ikescene_join(ikenet_new(1));
    net->nodes[0].links[1].dial_count = 0;
    /* Node 1 grants what it is asked, so node 0 asks for less and then forgets that it did. */
    sender_of(net, 0)->keys.local.count = sender_of(net, 1)->keys.remote.count = 1;
    sender_of(net, 0)->rekey_at = net->nodes[0].wake = net->now;
    ikenet_run(net, 1);
    sender_of(net, 0)->keys.local.count = 2;
    ikenet_party(net, 0, 1)->session->sa->request->local.count = 2;
    ikenet_run(net, 1000);
    assert_int_equal(ikenet_status(net, 0, 1).state, IKE_DOWN);
    assert_int_equal(ikenet_status(net, 1, 0).state, IKE_DOWN);
    ikescene_finish(net);
}

static bool lose_deletions_by_node_0(struct net *net, struct flight *flight)
{
    return flight->from != &net->nodes[0] ||
           flight->bytes[IKENET_EXCHANGE_AT] != EXCHANGE_INFORMATIONAL;
}

TEST(a_replaced_child_does_not_send_beyond_its_lifetime)
{
    struct net *net = ikescene_join(ikenet_new(1));
    net->tap = lose_deletions_by_node_0;
    struct child *old = sender_of(net, 1);
    old->expires = net->now + 1000;
    sender_of(net, 0)->rekey_at = net->nodes[0].wake = net->now;
    ikenet_run(net, 999);
    assert_ptr_equal(sender_of(net, 1), old);
    ikenet_run(net, 1);
    assert_ptr_not_equal(sender_of(net, 1), old);
    ikescene_finish(net);
}

TEST(a_replaced_ike_sa_is_deleted_at_the_end_of_its_lifetime)
{
    struct net *net = ikescene_join(ikenet_new(1));
    net->tap = lose_deletions_by_node_0;
    struct sa *old = ikenet_party(net, 1, 0)->session->sa;
    old->until = net->now + 1000;
    ikenet_party(net, 0, 1)->session->sa->rekey_at = net->nodes[0].wake = net->now;
    ikenet_run(net, 999);
    assert_int_equal(old->state, SA_REPLACED);
    ikenet_run(net, 1);
    assert_int_equal(old->state, SA_CLOSING);
    ikescene_finish(net);
}

TEST(half_of_the_message_ids_bring_a_rekey_or_else_the_end)
{
    for (unsigned renewable = 0; renewable < 2; renewable++) {
        struct net *net = ikescene_join(ikenet_new(1));
        if (!renewable)
            lose_common_ground(net);
        ikenet_party(net, 0, 1)->session->sa->asked = IKE_MESSAGE_ID_REKEY - 1;
        ikenet_party(net, 1, 0)->session->sa->answered = IKE_MESSAGE_ID_REKEY - 1;
        ikescene_send(net, ASK_LIVENESS, &(struct draft){0});
        ikenet_run(net, IKE_GRACE_MS + 1000);
        assert_int_equal(ikenet_status(net, 1, 0).ike_rekeys, renewable);
        assert_int_equal(ikenet_status(net, 1, 0).state, renewable ? IKE_UP : IKE_DOWN);
        ikescene_finish(net);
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
