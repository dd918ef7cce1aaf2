/* Odd and excessive requests from an authenticated peer, on a simulated clock. */
#include "tests/unit/mesh/ikescene.h"

TEST(odd_requests_get_the_errors_that_the_rfc_names)
{
    struct net *net = ikescene_join(ikenet_new(1));
    struct draft draft = {0};
    draft_payload(&draft, 200);
    assert_int_equal(ikescene_ask(net, ASK_LIVENESS, &draft).error, 0);
    draft.bytes[1] = 0x80;
    assert_int_equal(ikescene_ask(net, ASK_LIVENESS, &draft).error,
                     NOTIFY_UNSUPPORTED_CRITICAL_PAYLOAD);

    draft = (struct draft){0};
    draft_payload(&draft, PAYLOAD_TSI);
    draft_number(&draft, 0, 4);
    assert_int_equal(ikescene_ask(net, ASK_REKEY_CHILD, &draft).error, NOTIFY_NO_ADDITIONAL_SAS);
    draft_notify_child(&draft, NOTIFY_REKEY_SA, 0x12345678);
    assert_int_equal(ikescene_ask(net, ASK_REKEY_CHILD, &draft).error, NOTIFY_CHILD_SA_NOT_FOUND);
    ikescene_assert_unbroken(net);

    draft.size--;
    assert_int_equal(ikescene_ask(net, ASK_LIVENESS, &draft).error, NOTIFY_INVALID_SYNTAX);
    assert_int_equal(ikenet_status(net, 1, 0).state, IKE_DOWN);
    ikescene_finish(net);
}

#define PESTER_MS 2000

/* Node 0 does this every 2 ms, and then behaves. */
static struct net *pester(void (*act)(struct net *net))
{
    struct net *net = ikenet_new(1);
    net->delay = 1;
    ikescene_join(net);
    for (unsigned ms = 0; ms < PESTER_MS; ms += 2) {
        act(net);
        net->nodes[0].wake = net->now;
        ikenet_run(net, 2);
    }
    return net;
}

static void rekey_child(struct net *net)
{
    ikenet_party(net, 0, 1)->session->sender->rekey_at = net->now;
}

static void rekey_ike(struct net *net)
{
    ikenet_party(net, 0, 1)->session->sa->rekey_at = net->now;
}

TEST(rekeys_beyond_the_rate_are_put_off_and_the_session_stays)
{
    for (unsigned child = 0; child < 2; child++) {
        struct net *net = pester(child ? rekey_child : rekey_ike);
        struct ike_status status = ikenet_status(net, 1, 0);
        assert_in_range(status.child_rekeys + status.ike_rekeys, IKE_REKEY_BURST,
                        IKE_REKEY_BURST + PESTER_MS / IKE_REKEY_EVERY_MS);
        ikenet_run(net, 10000);
        ikescene_rekey(net, 0);
        assert_true(ikenet_status(net, 1, 0).child_rekeys > status.child_rekeys);
        assert_true(ikenet_status(net, 1, 0).ike_rekeys > status.ike_rekeys);
        ikescene_assert_unbroken(net);
        ikescene_finish(net);
    }
}

static void check_liveness(struct net *net)
{
    struct sa *sa = ikenet_party(net, 0, 1)->session->sa;
    if (sa->request)
        return;
    sa_begin_request(sa, ASK_LIVENESS);
    exchange_ask(sa, &(struct draft){0});
}

TEST(requests_beyond_the_rate_are_answered_when_they_are_repeated)
{
    struct net *net = pester(check_liveness);
    assert_in_range(ikenet_party(net, 1, 0)->session->sa->answered - 2, IKE_REQUEST_BURST,
                    IKE_REQUEST_BURST + PESTER_MS / IKE_REQUEST_EVERY_MS);
    ikenet_run(net, 1000);
    assert_null(ikenet_party(net, 0, 1)->session->sa->request);
    ikescene_assert_unbroken(net);
    ikescene_finish(net);
}

/* From a new address each time, so that no limit on strangers holds it back. */
static void restart(struct net *net)
{
    if (net->now % 20)
        return;
    ikenet_crash(net, 0);
    net->nodes[0].address = ikenet_path(10 + net->now / 20 % 200).remote;
    net->nodes[0].links[1].dial_at = 0;
}

TEST(sessions_beyond_the_rate_are_put_off)
{
    struct net *net = pester(restart);
    assert_in_range(ikenet_status(net, 1, 0).sessions - 1, IKE_SESSION_BURST,
                    IKE_SESSION_BURST + PESTER_MS / IKE_SESSION_EVERY_MS);
    assert_contains(ike_counters(net->nodes[1].ike).refusal, "starts sessions too often");
    ikenet_run(net, IKE_REQUEST_MS + IKE_SPARE_MS);
    assert_true(ikenet_one_session(net, 0, 1));
    ikescene_finish(net);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(odd_requests_get_the_errors_that_the_rfc_names),
        cmocka_unit_test(rekeys_beyond_the_rate_are_put_off_and_the_session_stays),
        cmocka_unit_test(requests_beyond_the_rate_are_answered_when_they_are_repeated),
        cmocka_unit_test(sessions_beyond_the_rate_are_put_off),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
