/* Odd and excessive requests from an authenticated peer, on a simulated clock. */
#include "tests/unit/mesh/ike_pair.h"

TEST(odd_requests_get_the_errors_that_the_rfc_names)
{
    struct net *net = ike_pair_connect(ike_sim_new(1));
    struct payload_writer writer = {0};
    payloads_add(&writer, 200);
    assert_int_equal(ike_pair_request(net, REQUEST_LIVENESS, &writer).error, 0);
    writer.bytes[1] = 0x80;
    assert_int_equal(ike_pair_request(net, REQUEST_LIVENESS, &writer).error,
                     NOTIFY_UNSUPPORTED_CRITICAL_PAYLOAD);

    writer = (struct payload_writer){0};
    payloads_add(&writer, PAYLOAD_TSI);
    payloads_add_number(&writer, 0, 4);
    assert_int_equal(ike_pair_request(net, REQUEST_REKEY_CHILD, &writer).error,
                     NOTIFY_NO_ADDITIONAL_SAS);
    payloads_add_child_notify(&writer, NOTIFY_REKEY_SA, 0x12345678);
    assert_int_equal(ike_pair_request(net, REQUEST_REKEY_CHILD, &writer).error,
                     NOTIFY_CHILD_SA_NOT_FOUND);
    ike_pair_assert_unbroken(net);

    writer.size--;
    assert_int_equal(ike_pair_request(net, REQUEST_LIVENESS, &writer).error, NOTIFY_INVALID_SYNTAX);
    assert_int_equal(ike_sim_status(net, 1, 0).state, IKE_DOWN);
    ike_pair_finish(net);
}

#define REPEAT_MS 2000

/* Node 0 does this every 2 ms, and then behaves. */
static struct net *repeat_often(void (*act)(struct net *net))
{
    struct net *net = ike_sim_new(1);
    net->delay = 1;
    ike_pair_connect(net);
    for (unsigned ms = 0; ms < REPEAT_MS; ms += 2) {
        act(net);
        net->nodes[0].wake = net->now;
        ike_sim_run(net, 2);
    }
    return net;
}

static void rekey_child(struct net *net)
{
    ike_sim_peer(net, 0, 1)->session->sender->rekey_at = net->now;
}

static void rekey_ike(struct net *net)
{
    ike_sim_peer(net, 0, 1)->session->sa->rekey_at = net->now;
}

TEST(rekeys_beyond_the_rate_are_put_off_and_the_session_stays)
{
    for (unsigned child = 0; child < 2; child++) {
        struct net *net = repeat_often(child ? rekey_child : rekey_ike);
        struct ike_status status = ike_sim_status(net, 1, 0);
        assert_in_range(status.child_rekeys + status.ike_rekeys, IKE_REKEY_RATE.burst,
                        IKE_REKEY_RATE.burst + REPEAT_MS / IKE_REKEY_RATE.every_ms);
        ike_sim_run(net, 10000);
        ike_pair_rekey(net, 0);
        assert_true(ike_sim_status(net, 1, 0).child_rekeys > status.child_rekeys);
        assert_true(ike_sim_status(net, 1, 0).ike_rekeys > status.ike_rekeys);
        ike_pair_assert_unbroken(net);
        ike_pair_finish(net);
    }
}

static void check_liveness(struct net *net)
{
    struct sa *sa = ike_sim_peer(net, 0, 1)->session->sa;
    if (sa->request)
        return;
    sa_begin_request(sa, REQUEST_LIVENESS);
    exchange_request(sa, &(struct payload_writer){0});
}

TEST(requests_beyond_the_rate_are_answered_when_they_are_repeated)
{
    struct net *net = repeat_often(check_liveness);
    assert_in_range(ike_sim_peer(net, 1, 0)->session->sa->next_id_in - 2, IKE_REQUEST_RATE.burst,
                    IKE_REQUEST_RATE.burst + REPEAT_MS / IKE_REQUEST_RATE.every_ms);
    ike_sim_run(net, 1000);
    assert_null(ike_sim_peer(net, 0, 1)->session->sa->request);
    ike_pair_assert_unbroken(net);
    ike_pair_finish(net);
}

/* From a new address each time, so that no limit on unauthenticated senders holds it back. */
static void restart(struct net *net)
{
    if (net->now % 20)
        return;
    ike_sim_crash(net, 0);
    net->nodes[0].address = ike_sim_path(10 + net->now / 20 % 200).remote;
    net->nodes[0].links[1].initiate_at = 0;
}

TEST(sessions_beyond_the_rate_are_put_off)
{
    struct net *net = repeat_often(restart);
    assert_in_range(ike_sim_status(net, 1, 0).sessions - 1, IKE_SESSION_RATE.burst,
                    IKE_SESSION_RATE.burst + REPEAT_MS / IKE_SESSION_RATE.every_ms);
    assert_contains(ike_counters(net->nodes[1].ike).refusal, "starts sessions too often");
    ike_sim_run(net, IKE_REQUEST_MS + IKE_SPARE_MS);
    assert_true(ike_sim_one_session(net, 0, 1));
    ike_pair_finish(net);
}

/* An empty request of node 0's, sealed here because sk_payload_seal makes no such thing: an unknown
 * payload with these flags stands in the clear, and the padding is said to be this long. */
static struct payloads send_odd_request(struct net *net, uint8_t flags, uint8_t padding)
{
    struct sa *sa = ike_sim_peer(net, 0, 1)->session->sa;
    struct header header = {.spi_i = sa->spi_i,
                            .spi_r = sa->spi_r,
                            .first = 200,
                            .exchange = EXCHANGE_INFORMATIONAL,
                            .flags = FLAG_INITIATOR,
                            .id = sa->next_id_out++};
    uint8_t datagram[MARKER_SIZE + HEADER_SIZE + 8 + 8 + 1 + 16] = {0}, nonce[12];
    uint8_t *message = datagram + MARKER_SIZE, *iv = message + HEADER_SIZE + 8, *text = iv + 8;
    payloads_write_header(message, &header, sizeof datagram - MARKER_SIZE);
    memcpy(message + HEADER_SIZE, (uint8_t[]){PAYLOAD_SK, flags, 0, 4, 0, 0, 0, 4 + 8 + 1 + 16}, 8);
    payloads_store(iv, sa->out.next_iv++, 8);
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
    ike_pair_transmit(net, 0, datagram, sizeof datagram);
    return ike_pair_response(net);
}

TEST(a_critical_payload_in_the_clear_is_refused_too)
{
    struct net *net = ike_pair_connect(ike_sim_new(1));
    assert_int_equal(send_odd_request(net, 0, 0).error, 0);
    assert_int_equal(send_odd_request(net, 0x80, 0).error, NOTIFY_UNSUPPORTED_CRITICAL_PAYLOAD);
    ike_pair_assert_unbroken(net);
    ike_pair_finish(net);
}

TEST(an_authentic_request_with_impossible_padding_is_answered)
{
    struct net *net = ike_pair_connect(ike_sim_new(1));
    assert_int_equal(send_odd_request(net, 0, 1).error, NOTIFY_INVALID_SYNTAX);
    ike_pair_finish(net);
}

static bool lose_after_first(struct net *net, struct packet *packet)
{
    net->tap = ike_sim_drop_all;
    return packet->bytes[IKE_SIM_FIRST_AT] == PAYLOAD_SKF;
}

TEST(the_fragments_of_a_request_that_is_never_whole_are_given_up)
{
    struct net *net = ike_pair_connect(ike_sim_new(1));
    struct payload_writer writer = {0};
    payloads_add(&writer, 200);
    payloads_add_bytes(&writer, (uint8_t[1000]){0}, 1000);
    net->tap = lose_after_first;
    ike_pair_send(net, REQUEST_LIVENESS, &writer);
    net->tap = NULL;
    const struct sk_payload_fragments *fragments = &ike_sim_peer(net, 1, 0)->session->sa->requests;
    ike_sim_run(net, IKE_REQUEST_MS);
    assert_true(fragments->bytes.size > 0);
    ike_sim_run(net, net->delay);
    assert_int_equal(fragments->bytes.size, 0);
    ike_pair_assert_unbroken(net);
    ike_pair_finish(net);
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
