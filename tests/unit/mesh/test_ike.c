/* What an engine does, one situation at a time, on a simulated clock. */
#include "tests/unit/unit.h"

#define ikenet_check(claim) assert_true(claim)
#include "tests/unit/mesh/ikenet.h"

#include "services/mesh/ike/exchange.h"
#include "services/mesh/ike/party.h"
#include "services/mesh/ike/sa.h"

#define EXCHANGE_AT (MARKER_SIZE + 18)

static struct flight *recorded[64];
static size_t recorded_count;

static bool record(struct net *net, struct flight *flight)
{
    if (net && recorded_count < COUNT_OF(recorded))
        recorded[recorded_count++] = ikenet_copy(flight);
    return true;
}

static void finish(struct net *net)
{
    ikenet_free(net);
    while (recorded_count)
        free(recorded[--recorded_count]);
}

/* Node 0 dials node 1, and packets flow as Babel's hellos would. */
static struct net *join(struct net *net)
{
    net->packet_every = 500;
    ikenet_dial(net, 0, 1, 2);
    ikenet_run(net, 1000 + 8 * net->delay);
    assert_true(ikenet_one_session(net, 0, 1));
    return net;
}

static void rekey(struct net *net, unsigned node)
{
    struct session *session = ikenet_party(net, node, !node)->session;
    session->sender->rekey_at = session->sa->rekey_at = net->nodes[node].wake = net->now;
    ikenet_run(net, 12000);
    assert_true(ikenet_one_session(net, 0, 1));
}

static void assert_never_broken(struct net *net)
{
    for (unsigned node = 0; node < 2; node++) {
        assert_int_equal(ikenet_status(net, node, !node).state, IKE_UP);
        assert_int_equal(ikenet_status(net, node, !node).sessions, 1);
        assert_int_equal(net->nodes[node].links[!node].rejected, 0);
        assert_int_equal(net->nodes[node].links[!node].changes, 1);
    }
}

TEST(every_suite_is_agreed_and_rekeyed_from_each_end)
{
    for (unsigned bits = 0; bits < 16; bits++) {
        struct net *net = ikenet_new(bits);
        net->nodes[1].ike->taste =
            (struct taste){{bits & 1 ? CIPHER_CHACHA20_POLY1305 : CIPHER_AES_GCM_16},
                           {bits & 2 ? PRF_SHA384 : PRF_SHA256},
                           {bits & 4 ? GROUP_P256 : GROUP_X25519},
                           bits & 8};
        join(net);
        rekey(net, 0);
        rekey(net, 1);
        assert_never_broken(net);
        struct ike_status status = ikenet_status(net, 0, 1);
        assert_contains(status.suite, bits & 1 ? "chacha20poly1305-" : "aes256gcm16-");
        assert_contains(status.suite, bits & 2 ? "-prfsha384-" : "-prfsha256-");
        assert_contains(status.suite, bits & 4 ? "-ecp256" : "-x25519");
        assert_true(status.child_rekeys == 2 && status.ike_rekeys == 2);
        assert_false(net->nodes[0].links[1].sender->narrowed);
        finish(net);
    }
}

TEST(a_rekey_follows_the_peer_to_another_group)
{
    struct net *net = join(ikenet_new(1));
    net->nodes[1].ike->taste.groups[0] = GROUP_P256;
    rekey(net, 0);
    assert_never_broken(net);
    assert_contains(ikenet_status(net, 0, 1).suite, "ecp256");
    assert_int_equal(ikenet_party(net, 0, 1)->session->child_group, GROUP_P256);
    assert_int_equal(ikenet_status(net, 0, 1).child_rekeys, 1);
    finish(net);
}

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
        finish(net);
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
    finish(net);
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
    if (flight->bytes[EXCHANGE_AT] == EXCHANGE_INIT && flight->from == &net->nodes[altered_node])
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
    join(net);
    ikenet_run(net, 20000);
    assert_true(ikenet_one_session(net, 0, 2));
    assert_int_equal(ike_counters(net->nodes[2].ike).refused, 1);
    assert_int_equal(net->nodes[2].links[0].changes, 1);
    assert_string_equal(ikenet_status(net, 0, 1).problem, "");
    finish(net);
}

static bool mute_after_init(struct net *net, struct flight *flight)
{
    return flight->from != &net->nodes[2] || flight->bytes[EXCHANGE_AT] == EXCHANGE_INIT;
}

TEST(a_path_that_stalls_or_is_last_of_many_does_not_stop_a_dial)
{
    struct net *net = ikenet_new(1);
    net->tap = mute_after_init;
    ikenet_dial(net, 0, 1, 3);
    for (uint8_t host = 10; host < 8 + IKE_DIAL_PATHS_MAX; host++)
        ikenet_dial(net, 0, 1, host);
    ikenet_dial(net, 0, 1, 2);
    ikenet_run(net, 4000);
    assert_int_equal(ikenet_status(net, 0, 1).state, IKE_UP);
    finish(net);
}

/* How long until a packet has arrived each way. */
static int64_t time_to_recover(struct net *net)
{
    struct link *out = &net->nodes[0].links[1], *back = &net->nodes[1].links[0];
    int64_t start = net->now;
    ikenet_run(net, net->delay);
    out->delivered = back->delivered = 0;
    while ((!out->delivered || !back->delivered) && net->now < start + 60000)
        ikenet_run(net, 10);
    return net->now - start;
}

TEST(traffic_is_back_within_five_seconds_of_a_restart)
{
    for (unsigned round = 0; round < 16; round++) {
        struct net *net = ikenet_new(round);
        net->delay = round & 2 ? 100 : 1;
        join(net);
        ikenet_run(net, ikenet_below(3000));
        ikenet_crash(net, round % 2);
        assert_in_range(time_to_recover(net), 0, round % 2 ? 5000 : 1500);
        ikenet_run(net, 35000);
        assert_true(ikenet_one_session(net, 0, 1));
        finish(net);
    }
}

TEST(initial_contact_ends_the_old_session_at_once)
{
    for (uint64_t seed = 0; seed < 6; seed++) {
        struct net *net = join(ikenet_new(seed));
        ikenet_crash(net, 0);
        ikenet_run(net, 100);
        assert_int_equal(ikenet_status(net, 1, 0).sessions, 2);
        assert_null(TAILQ_NEXT(TAILQ_FIRST(&ikenet_party(net, 1, 0)->sas), link));
        finish(net);
    }
}

TEST(a_session_follows_either_end_to_a_new_address)
{
    for (unsigned node = 0; node < 2; node++) {
        struct net *net = join(ikenet_new(node));
        net->nodes[node].address = ikenet_path(77).remote;
        assert_in_range(time_to_recover(net), 0, 3000);
        assert_int_equal(ikenet_status(net, !node, node).path.remote.bytes[3], 77);
        assert_int_equal(ikenet_status(net, node, !node).sessions, 1);
        finish(net);
    }
}

TEST(an_outage_makes_a_tunnel_silent_and_then_ends_it)
{
    struct net *net = join(ikenet_new(1));
    net->nodes[0].links[1].dial_count = 0;
    net->loss = 100;
    ikenet_run(net, 3000);
    assert_int_equal(ikenet_status(net, 0, 1).state, IKE_SILENT);
    net->loss = 0;
    ikenet_run(net, 2000);
    assert_true(ikenet_one_session(net, 0, 1));
    assert_int_equal(ikenet_status(net, 0, 1).sessions, 1);
    net->loss = 100;
    ikenet_run(net, IKE_REQUEST_MS + 2000);
    assert_int_equal(ikenet_status(net, 0, 1).state, IKE_DOWN);
    assert_contains(ikenet_status(net, 0, 1).problem, "stopped answering");
    finish(net);
}

TEST(a_long_round_trip_is_not_silence)
{
    struct net *net = ikenet_new(1);
    net->delay = 700;
    join(net)->packet_every = 0;
    ikenet_run(net, 4000);
    for (unsigned round = 0; round < 20; round++) {
        ikenet_send_packet(&net->nodes[round / 10], &net->nodes[round / 10].links[round < 10]);
        ikenet_run(net, 5000);
    }
    assert_int_equal(net->nodes[0].links[1].changes, 1);
    assert_int_equal(net->nodes[1].links[0].changes, 1);
    finish(net);
}

TEST(a_healthy_or_idle_tunnel_costs_little)
{
    struct net *net = join(ikenet_new(1));
    struct node *node = &net->nodes[0];
    node->ticks = node->datagrams = net->nodes[2].ticks = 0;
    ikenet_run(net, 600000);
    assert_true(node->datagrams == 0 && node->keepalives == 0 && net->nodes[2].ticks == 0);
    assert_in_range(node->ticks, 1, 600);
    net->packet_every = node->ticks = 0;
    ikenet_run(net, 600000);
    assert_in_range(node->datagrams, 15, 45);
    assert_in_range(node->keepalives, 15, 30);
    assert_in_range(node->ticks, 1, 700);
    assert_never_broken(net);
    finish(net);
}

TEST(rekeys_come_in_the_last_tenth_of_a_lifetime_and_not_together)
{
    struct net *net = join(ikenet_new(1));
    struct session *ours = ikenet_party(net, 0, 1)->session,
                   *theirs = ikenet_party(net, 1, 0)->session;
    assert_true(llabs(ours->sender->rekey_at - theirs->sender->rekey_at) > 1000);
    ikenet_run(net, IKE_CHILD_LIFETIME_MS / 10 * 9 - 2000);
    assert_int_equal(ikenet_status(net, 0, 1).child_rekeys, 0);
    ikenet_run(net, IKE_CHILD_LIFETIME_MS / 10 + 2000);
    assert_int_equal(ikenet_status(net, 0, 1).child_rekeys, 1);
    ikenet_run(net, IKE_SA_LIFETIME_MS - IKE_CHILD_LIFETIME_MS);
    assert_int_equal(ikenet_status(net, 0, 1).ike_rekeys, 1);
    assert_never_broken(net);
    finish(net);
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
        lose_common_ground(join(net));
        ikenet_run(net, 10000 + IKE_GRACE_MS - 2000);
        assert_never_broken(net);
        ikenet_run(net, 2000);
        assert_int_equal(ikenet_status(net, 1, 0).state, IKE_DOWN);
        assert_contains(ikenet_status(net, 0, 1).problem, "did not renew");
        finish(net);
    }
}

TEST(half_of_the_sequence_numbers_bring_a_rekey_and_all_of_them_the_end)
{
    struct net *net = join(ikenet_new(1));
    net->nodes[1].links[0].traffic.sequence = IKE_SEQUENCE_REKEY;
    ikenet_run(net, 4000);
    assert_int_equal(ikenet_status(net, 1, 0).child_rekeys, 1);
    assert_never_broken(net);
    lose_common_ground(net);
    net->nodes[1].links[0].traffic.sequence = IKE_SEQUENCE_END;
    ikenet_run(net, 4000);
    assert_int_equal(ikenet_status(net, 0, 1).state, IKE_DOWN);
    finish(net);
}

TEST(removing_a_peer_tells_it_even_behind_a_lost_request)
{
    struct net *net = join(ikenet_new(1));
    net->loss = 100;
    ikenet_run(net, 2000);
    assert_non_null(ikenet_party(net, 1, 0)->session->sa->request);
    net->loss = 0;
    ike_remove_peer(net->nodes[1].ike, 0, net->now);
    assert_null(net->nodes[1].links[0].sender);
    ikenet_run(net, net->delay);
    assert_int_equal(ikenet_status(net, 0, 1).state, IKE_DOWN);
    ikenet_run(net, 5000);
    assert_contains(ikenet_status(net, 0, 1).problem, "refused");
    finish(net);
}

TEST(replayed_and_altered_messages_change_nothing)
{
    struct net *net = ikenet_new(1);
    net->tap = record;
    join(net);
    rekey(net, 0);
    rekey(net, 1);
    net->tap = NULL;
    for (size_t i = 0; i < recorded_count; i++) {
        struct flight *flight = recorded[i];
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
    assert_true(recorded_count >= 20 && ikenet_one_session(net, 0, 1));
    assert_never_broken(net);
    assert_int_equal(net->nodes[0].links[1].moves + net->nodes[1].links[0].moves, 2);
    finish(net);
}

/* Node 0 sends this as its next request. Returns node 1's response. */
static struct payloads ask(struct net *net, enum purpose purpose, const struct draft *draft)
{
    static uint8_t space[IKE_MESSAGE_SIZE_MAX];
    struct sa *sa = ikenet_party(net, 0, 1)->session->sa;
    net->tap = record;
    sa_begin_request(sa, purpose);
    exchange_ask(sa, draft);
    sa_free_request(exchange_finish(sa));
    ikenet_run(net, net->delay);
    struct header header = {0};
    struct envelope envelope;
    struct payloads response;
    for (size_t i = recorded_count; !(header.flags & FLAG_RESPONSE); i--)
        assert_true(payloads_read_header(cursor_over(recorded[i - 1]->bytes, recorded[i - 1]->size),
                                         &header));
    assert_true(envelope_open(&sa->in, &header, space, &envelope));
    assert_true(payloads_read(envelope.first, envelope.plain, &response));
    return response;
}

TEST(odd_requests_get_the_errors_that_the_rfc_names)
{
    struct net *net = join(ikenet_new(1));
    struct draft draft = {0};
    draft_payload(&draft, 200);
    assert_int_equal(ask(net, ASK_LIVENESS, &draft).error, 0);
    draft.bytes[1] = 0x80;
    assert_int_equal(ask(net, ASK_LIVENESS, &draft).error, NOTIFY_UNSUPPORTED_CRITICAL_PAYLOAD);

    draft = (struct draft){0};
    draft_payload(&draft, PAYLOAD_TSI);
    draft_number(&draft, 0, 4);
    assert_int_equal(ask(net, ASK_REKEY_CHILD, &draft).error, NOTIFY_NO_ADDITIONAL_SAS);
    draft_notify_child(&draft, NOTIFY_REKEY_SA, 0x12345678);
    assert_int_equal(ask(net, ASK_REKEY_CHILD, &draft).error, NOTIFY_CHILD_SA_NOT_FOUND);
    assert_never_broken(net);

    draft.size--;
    assert_int_equal(ask(net, ASK_LIVENESS, &draft).error, NOTIFY_INVALID_SYNTAX);
    assert_int_equal(ikenet_status(net, 1, 0).state, IKE_DOWN);
    finish(net);
}

TEST(a_replay_of_the_latest_request_is_answered_but_moves_nothing)
{
    struct net *net = join(ikenet_new(1));
    ask(net, ASK_LIVENESS, &(struct draft){0});
    recorded[0]->source = ikenet_path(66).remote;
    int64_t spoke = net->now++;
    for (unsigned i = 0; i < 100; i++)
        ikenet_deliver(net, recorded[0]);
    assert_int_equal(ikenet_party(net, 1, 0)->session->spoke, spoke);
    assert_in_range(recorded_count, 3, 4);
    assert_memory_equal(recorded[2]->bytes, recorded[1]->bytes, recorded[1]->size);
    assert_int_equal(recorded[2]->to.remote.bytes[3], 66);
    assert_int_equal(net->nodes[1].links[0].moves, 1);
    finish(net);
}

static struct flight *cookie;
static unsigned key_exchanges, answers;

/* Keeps what node 1 says to the flood off the network. */
static bool watch_flood(struct net *net, struct flight *flight)
{
    if (flight->from != &net->nodes[1] || flight->to.remote.bytes[0] != 198)
        return true;
    answers++;
    if (flight->bytes[MARKER_SIZE + 16] == PAYLOAD_SA)
        key_exchanges++;
    else
        cookie = ikenet_copy(flight);
    return false;
}

/* A request from one of `sources` addresses, which may come back with its cookie. */
static void knock(struct net *net, unsigned sources, bool returns)
{
    struct flight *request = recorded[0];
    unsigned source = ikenet_below(sources);
    request->source = (struct address){AF_INET, {198, 18, source >> 8, source & 255}};
    ikenet_random(request->bytes + MARKER_SIZE, 8);
    ikenet_deliver(net, request);
    if (cookie && returns) {
        size_t front = MARKER_SIZE + HEADER_SIZE, size = request->size + cookie->size - front;
        struct flight *again = memory_resize(ikenet_copy(request), 1, sizeof *again + size);
        memcpy(again->bytes + front, cookie->bytes + front, cookie->size - front);
        memcpy(again->bytes + cookie->size, request->bytes + front, request->size - front);
        again->bytes[MARKER_SIZE + 16] = PAYLOAD_NOTIFY;
        again->bytes[front] = PAYLOAD_SA;
        again->size = size;
        draft_store(again->bytes + front - 4, size - MARKER_SIZE, 4);
        ikenet_deliver(net, again);
        free(again);
    }
    free(cookie);
    cookie = NULL;
}

/* 2,000 requests a second for 5 s. After 3 s, node 0 dials from an address that is news to node 1.
 */
static void flood(unsigned sources, bool returns)
{
    struct net *net = ikenet_new(sources);
    net->tap = record;
    join(net);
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
    finish(net);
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

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_suite_is_agreed_and_rekeyed_from_each_end),
        cmocka_unit_test(a_rekey_follows_the_peer_to_another_group),
        cmocka_unit_test(long_messages_go_in_fragments_over_a_bad_network),
        cmocka_unit_test(a_wrong_key_is_refused_and_named_at_both_ends),
        cmocka_unit_test(other_causes_are_named),
        cmocka_unit_test(a_changed_first_message_fails_the_signature),
        cmocka_unit_test(a_dial_that_reaches_another_member_disturbs_nobody),
        cmocka_unit_test(a_path_that_stalls_or_is_last_of_many_does_not_stop_a_dial),
        cmocka_unit_test(traffic_is_back_within_five_seconds_of_a_restart),
        cmocka_unit_test(initial_contact_ends_the_old_session_at_once),
        cmocka_unit_test(a_session_follows_either_end_to_a_new_address),
        cmocka_unit_test(an_outage_makes_a_tunnel_silent_and_then_ends_it),
        cmocka_unit_test(a_long_round_trip_is_not_silence),
        cmocka_unit_test(a_healthy_or_idle_tunnel_costs_little),
        cmocka_unit_test(rekeys_come_in_the_last_tenth_of_a_lifetime_and_not_together),
        cmocka_unit_test(keys_that_cannot_be_renewed_end),
        cmocka_unit_test(half_of_the_sequence_numbers_bring_a_rekey_and_all_of_them_the_end),
        cmocka_unit_test(removing_a_peer_tells_it_even_behind_a_lost_request),
        cmocka_unit_test(replayed_and_altered_messages_change_nothing),
        cmocka_unit_test(odd_requests_get_the_errors_that_the_rfc_names),
        cmocka_unit_test(a_replay_of_the_latest_request_is_answered_but_moves_nothing),
        cmocka_unit_test(a_flood_costs_little_and_keeps_no_member_out),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
