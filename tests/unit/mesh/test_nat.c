#include "tests/unit/unit.h"

#include "services/mesh/nat/pcp.h"
#include "tests/unit/mesh/nat_sim.h"

#define SEARCH_PROBES (NAT_SEARCH_PROBES + NAT_SEARCH_PASSES * NAT_SEARCH_PORTS)
#define HOUR_MS 3600000

static const struct address third_party = {AF_INET, {198, 51, 100, 9}};

static struct nat_status status_of(const struct sim *sim, unsigned node)
{
    return nat_status(sim->nodes[node].nat);
}

static enum nat_outcome outcome_of(const struct sim *sim, unsigned node)
{
    return nat_peer_status(sim->nodes[node].nat, LEFT + RIGHT - node).outcome;
}

/* Milliseconds until both have dialled, or -1. */
static int64_t time_to_dial(struct sim *sim, int64_t most)
{
    int64_t began = sim->now;
    while (!sim->nodes[LEFT].dialled_at || !sim->nodes[RIGHT].dialled_at) {
        if (sim->now - began >= most)
            return -1;
        sim_run(sim, 100);
    }
    return sim->now - began;
}

TEST(nats_that_keep_ports_need_a_few_probes)
{
    struct sim sim;
    sim_start(&sim, false, false, 1);
    assert_in_range(time_to_dial(&sim, 5000), 0, 1000);
    assert_int_equal(status_of(&sim, LEFT).kind, NAT_KEEPS_PORTS);
    assert_int_equal(status_of(&sim, RELAY).kind, NAT_NONE);
    assert_true(address_equal(&sim.nodes[LEFT].dialled.remote, &sim.nodes[RIGHT].outside));
    assert_in_range(status_of(&sim, LEFT).probes, 1, 10);
    assert_int_equal(status_of(&sim, LEFT).search_probes, 0);
    sim_stop(&sim);
}

TEST(one_random_end_is_found_in_nine_of_ten_tries_despite_loss)
{
    unsigned found = 0;
    for (uint64_t seed = 0; seed < 40; seed++) {
        struct sim sim;
        unsigned hard = seed % 2 ? LEFT : RIGHT;
        sim_start(&sim, hard == LEFT, hard == RIGHT, seed);
        sim.loss = 5;
        if (time_to_dial(&sim, 30000) >= 0) {
            found++;
            /* The scan may also hit the mapping of the mesh's own port. */
            const struct sim_node *easy = &sim.nodes[LEFT + RIGHT - hard];
            const struct sim_mapping *hit =
                sim_find(&sim.nodes[hard], 0, easy->dialled.port,
                         (struct nat_endpoint){easy->outside, SIM_PORT});
            assert_non_null(hit);
            assert_int_equal(sim.nodes[hard].dialled.local_port,
                             hit->inside == SIM_PORT ? 0 : hit->inside);
            assert_false(sim.nodes[hard].ports_open);
        }
        sim_stop(&sim);
    }
    assert_true(found >= 36);
}

TEST(two_random_ends_give_up_within_the_limits)
{
    struct sim sim;
    sim_start(&sim, true, true, 3);
    uint64_t before = 0;
    for (int second = 0; second < 90; second++) {
        sim_run(&sim, 1000);
        assert_in_range(status_of(&sim, LEFT).search_probes - before, 0, 105);
        before = status_of(&sim, LEFT).search_probes;
    }
    assert_in_range(before, NAT_SEARCH_PROBES, 3 * SEARCH_PROBES);
    sim_run(&sim, HOUR_MS / 2);
    assert_int_equal(status_of(&sim, LEFT).search_probes, before);
    assert_int_equal(outcome_of(&sim, LEFT), NAT_BOTH_RANDOM);
    assert_false(sim.nodes[LEFT].ports_open);
    sim_stop(&sim);
}

/* RIGHT's offer, with all its endpoints at a third party. */
static struct signal false_offer(const struct sim *sim, uint64_t serial)
{
    struct signal offer = {SIGNAL_OFFER,
                           serial,
                           sim_node_id(sim, LEFT),
                           {third_party, 1},
                           SIGNAL_DOWN | SIGNAL_SEARCH | SIGNAL_RETRY,
                           NAT_CHANGES_PORTS,
                           .key = {9},
                           .count = NAT_ENDPOINTS_MAX};
    for (uint16_t i = 0; i < NAT_ENDPOINTS_MAX; i++)
        offer.endpoints[i] = (struct nat_endpoint){third_party, (uint16_t)(2 + i)};
    return offer;
}

/* Leaves LEFT with its outside address and no offer of its own under way. */
static void start_with_false_peer(struct sim *sim)
{
    sim_start(sim, false, false, 5);
    sim_run(sim, 100);
    sim->mute[RIGHT] = true;
    nat_note_tunnel(sim->nodes[LEFT].nat, RIGHT, &(struct nat_tunnel){.via = TUNNELS_MAX},
                    sim->now);
}

TEST(a_peer_cannot_aim_a_search_at_another_address)
{
    struct sim sim;
    start_with_false_peer(&sim);
    /* It forges the source of its packets to the relay, guesses the cookie, and vouches for itself.
     */
    sim_note(&sim, RELAY, RIGHT, (struct nat_endpoint){third_party, 1});
    for (uint64_t serial = 10; serial < 10 + HOUR_MS / 4000; serial++) {
        struct signal offer = false_offer(&sim, serial);
        sim_inject(&sim, RIGHT, RELAY, RIGHT, &(struct signal){SIGNAL_CONFIRM, .number = serial});
        sim_inject(&sim, RIGHT, LEFT, RIGHT, &offer);
        sim_inject(&sim, RIGHT, LEFT, RIGHT,
                   &(struct signal){SIGNAL_THERE, .node = sim_node_id(&sim, RIGHT),
                                    .endpoint = offer.endpoint});
        sim_run(&sim, 4000);
    }
    assert_int_equal(status_of(&sim, LEFT).search_probes, 0);
    assert_in_range(sim.nodes[LEFT].strays, 1, HOUR_MS / 1000 * 11 / 10);
    sim_stop(&sim);
}

TEST(the_same_offer_starts_a_search_once_a_third_node_vouches)
{
    struct sim sim;
    start_with_false_peer(&sim);
    struct signal offer = false_offer(&sim, 10);
    sim_inject(&sim, RIGHT, LEFT, RIGHT, &offer);
    sim_inject(&sim, RELAY, LEFT, RELAY,
               &(struct signal){SIGNAL_THERE, .node = sim_node_id(&sim, RIGHT),
                                .endpoint = offer.endpoint});
    sim_run(&sim, 30000);
    assert_in_range(status_of(&sim, LEFT).search_probes, NAT_SEARCH_PROBES, SEARCH_PROBES);
    sim_stop(&sim);
}

TEST(offers_that_are_forged_replayed_or_for_another_node_start_nothing)
{
    struct sim sim;
    start_with_false_peer(&sim);
    struct signal offer = false_offer(&sim, 10), astray = offer, keyless = offer;
    astray.node = sim_node_id(&sim, RELAY);
    keyless.number = 9;
    memset(keyless.key, 0, sizeof keyless.key);
    sim_inject(&sim, RIGHT, LEFT, RELAY, &offer);
    sim_inject(&sim, RIGHT, LEFT, RIGHT, &astray);
    sim_inject(&sim, RIGHT, LEFT, RIGHT, &keyless);
    sim_run(&sim, 5000);
    assert_int_equal(status_of(&sim, LEFT).probes, 0);

    sim_inject(&sim, RIGHT, LEFT, RIGHT, &offer);
    sim_run(&sim, 5000);
    assert_int_equal(sim.nodes[LEFT].strays, NAT_CANDIDATES_PER_ADDRESS * NAT_PROBES_PER_CANDIDATE);
    assert_int_equal(outcome_of(&sim, LEFT), NAT_NO_WITNESS);
    sim_inject(&sim, RIGHT, LEFT, RIGHT, &offer);
    sim_run(&sim, 5000);
    assert_int_equal(sim.nodes[LEFT].strays, NAT_CANDIDATES_PER_ADDRESS * NAT_PROBES_PER_CANDIDATE);
    sim_stop(&sim);
}

TEST(a_failure_has_its_reason)
{
    struct sim sim;
    sim_start(&sim, false, false, 7);
    sim.mute[RIGHT] = true;
    sim_run(&sim, 6000);
    assert_int_equal(outcome_of(&sim, LEFT), NAT_UNANSWERED);
    sim_stop(&sim);

    sim_start(&sim, false, false, 7);
    nat_configure(sim.nodes[RIGHT].nat, false, NAT_RANK_PUBLIC, sim.now);
    sim_run(&sim, 6000);
    assert_int_equal(outcome_of(&sim, LEFT), NAT_OFF_THERE);
    assert_int_equal(outcome_of(&sim, RIGHT), NAT_OFF_HERE);
    assert_int_equal(status_of(&sim, LEFT).probes + status_of(&sim, RIGHT).probes, 0);
    sim_stop(&sim);

    sim_start(&sim, false, false, 7);
    sim.mute[RELAY] = true;
    sim_run(&sim, 6000);
    assert_int_equal(outcome_of(&sim, LEFT), NAT_NO_ADDRESS);
    sim_stop(&sim);
}

TEST(a_datagram_holds_only_unchanged_and_in_its_own_direction)
{
    uint8_t ours[SIGNAL_KEY_SIZE], theirs[SIGNAL_KEY_SIZE], bytes[DATAGRAM_SIZE];
    EVP_PKEY *a = datagram_new_secret(ours), *b = datagram_new_secret(theirs);
    struct datagram_key a_out, a_in, b_out, b_in;
    struct datagram read;
    assert_true(datagram_derive_keys(a, ours, theirs, &a_out, &a_in));
    assert_true(datagram_derive_keys(b, theirs, ours, &b_out, &b_in));
    datagram_write(&(struct datagram){true, NAT_RANK_WIFI, 7, .copy = 3}, &a_out, bytes);
    assert_true(datagram_read(cursor_over(bytes, sizeof bytes), &b_in, &read));
    assert_true(read.reply && read.rank == NAT_RANK_WIFI && read.candidate == 7 && read.copy == 3);
    assert_false(datagram_read(cursor_over(bytes, sizeof bytes), &a_in, &read));
    for (size_t i = 0; i < sizeof bytes; i++) {
        bytes[i] ^= 1;
        assert_false(datagram_read(cursor_over(bytes, sizeof bytes), &b_in, &read));
        bytes[i] ^= 1;
    }
    EVP_PKEY_free(a);
    EVP_PKEY_free(b);
}

TEST(a_pcp_answer_must_be_to_our_request)
{
    struct pcp_request request = {{1, 2, 3}, {{AF_INET, {192, 168, 1, 2}}, 13000}, 13001, 600};
    struct pcp_answer answer;
    uint8_t bytes[PCP_MAP_SIZE];
    pcp_write(&request, bytes);
    assert_false(pcp_read(cursor_over(bytes, sizeof bytes), &request, &answer));
    bytes[1] |= 0x80;
    memcpy(bytes + 56, third_party.bytes, 4);
    assert_true(pcp_read(cursor_over(bytes, sizeof bytes), &request, &answer));
    assert_true(!answer.result && answer.lifetime == 600 && answer.outside.port == 13001 &&
                address_equal(&answer.outside.address, &third_party));
    assert_false(pcp_read(cursor_over(bytes, sizeof bytes - 4), &request, &answer));
    request.nonce[11]++;
    assert_false(pcp_read(cursor_over(bytes, sizeof bytes), &request, &answer));
    assert_true(pcp_read(cursor_over("\0\x81\0\1\0\0\0\0", 8), &request, &answer));
    assert_int_equal(answer.result, PCP_UNSUPPORTED_VERSION);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nats_that_keep_ports_need_a_few_probes),
        cmocka_unit_test(one_random_end_is_found_in_nine_of_ten_tries_despite_loss),
        cmocka_unit_test(two_random_ends_give_up_within_the_limits),
        cmocka_unit_test(a_peer_cannot_aim_a_search_at_another_address),
        cmocka_unit_test(the_same_offer_starts_a_search_once_a_third_node_vouches),
        cmocka_unit_test(offers_that_are_forged_replayed_or_for_another_node_start_nothing),
        cmocka_unit_test(a_failure_has_its_reason),
        cmocka_unit_test(a_datagram_holds_only_unchanged_and_in_its_own_direction),
        cmocka_unit_test(a_pcp_answer_must_be_to_our_request),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
