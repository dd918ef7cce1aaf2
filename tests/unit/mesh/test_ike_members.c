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

/* An empty request of node 0's, sealed here because envelope_seal makes no such thing: an unknown
 * payload with these flags stands in the clear, and the padding is said to be this long. */
static struct payloads ask_oddly(struct net *net, uint8_t flags, uint8_t padding)
{
    struct sa *sa = ikenet_party(net, 0, 1)->session->sa;
    struct header header = {.spi_i = sa->spi_i,
                            .spi_r = sa->spi_r,
                            .first = 200,
                            .exchange = EXCHANGE_INFORMATIONAL,
                            .flags = FLAG_INITIATOR,
                            .id = sa->asked++};
    uint8_t datagram[MARKER_SIZE + HEADER_SIZE + 8 + 8 + 1 + 16] = {0}, nonce[12];
    uint8_t *message = datagram + MARKER_SIZE, *iv = message + HEADER_SIZE + 8, *text = iv + 8;
    payloads_write_header(message, &header, sizeof datagram - MARKER_SIZE);
    memcpy(message + HEADER_SIZE, (uint8_t[]){PAYLOAD_SK, flags, 0, 4, 0, 0, 0, 4 + 8 + 1 + 16}, 8);
    draft_store(iv, sa->out.next_iv++, 8);
    memcpy(nonce, sa->out.bytes + 32, 4);
    memcpy(nonce + 4, iv, 8);
    EVP_CIPHER_CTX *context = EVP_CIPHER_CTX_new();
    int size;
    assert_true(EVP_EncryptInit_ex(context, EVP_aes_256_gcm(), NULL, sa->out.bytes, nonce) &&
                EVP_EncryptUpdate(context, NULL, &size, message, HEADER_SIZE + 8) &&
                EVP_EncryptUpdate(context, text, &size, &padding, 1) &&
                EVP_EncryptFinal_ex(context, text + 1, &size) &&
                EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_GET_TAG, 16, text + 1));
    EVP_CIPHER_CTX_free(context);
    ikescene_launch(net, 0, datagram, sizeof datagram);
    return ikescene_response(net);
}

TEST(a_critical_payload_in_the_clear_is_refused_too)
{
    struct net *net = ikescene_join(ikenet_new(1));
    assert_int_equal(ask_oddly(net, 0, 0).error, 0);
    assert_int_equal(ask_oddly(net, 0x80, 0).error, NOTIFY_UNSUPPORTED_CRITICAL_PAYLOAD);
    ikescene_assert_unbroken(net);
    ikescene_finish(net);
}

TEST(an_authentic_request_with_impossible_padding_is_answered)
{
    struct net *net = ikescene_join(ikenet_new(1));
    assert_int_equal(ask_oddly(net, 0, 1).error, NOTIFY_INVALID_SYNTAX);
    ikescene_finish(net);
}

static bool lose_after_first(struct net *net, struct flight *flight)
{
    net->tap = ikenet_drop_all;
    return flight->bytes[IKENET_FIRST_AT] == PAYLOAD_SKF;
}

TEST(the_fragments_of_a_request_that_is_never_whole_are_given_up)
{
    struct net *net = ikescene_join(ikenet_new(1));
    struct draft draft = {0};
    draft_payload(&draft, 200);
    draft_bytes(&draft, (uint8_t[1000]){0}, 1000);
    net->tap = lose_after_first;
    ikescene_send(net, ASK_LIVENESS, &draft);
    net->tap = NULL;
    const struct envelope_pile *pile = &ikenet_party(net, 1, 0)->session->sa->requests;
    ikenet_run(net, IKE_REQUEST_MS);
    assert_true(pile->bytes.size > 0);
    ikenet_run(net, net->delay);
    assert_int_equal(pile->bytes.size, 0);
    ikescene_assert_unbroken(net);
    ikescene_finish(net);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(odd_requests_get_the_errors_that_the_rfc_names),
        cmocka_unit_test(rekeys_beyond_the_rate_are_put_off_and_the_session_stays),
        cmocka_unit_test(requests_beyond_the_rate_are_answered_when_they_are_repeated),
        cmocka_unit_test(sessions_beyond_the_rate_are_put_off),
        cmocka_unit_test(a_critical_payload_in_the_clear_is_refused_too),
        cmocka_unit_test(an_authentic_request_with_impossible_padding_is_answered),
        cmocka_unit_test(the_fragments_of_a_request_that_is_never_whole_are_given_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
