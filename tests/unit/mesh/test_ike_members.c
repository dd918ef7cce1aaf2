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

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(odd_requests_get_the_errors_that_the_rfc_names),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
