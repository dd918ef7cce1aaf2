/* Narrow paths: the search for their size, packets in pieces, and the ECN field. */
#include "services/mesh/dataplane/narrow.h"
#include "services/mesh/dataplane/pmtu.h"
#include "services/mesh/forward/ipedit.h"
#include "tests/unit/unit.h"

#define ROUND_TRIP_MS 20

struct path {
    struct pmtu pmtu;
    int64_t now;
    size_t carries; /* 0 for nothing at all */
    unsigned loss;  /* in percent */
    bool busy;
    unsigned rounds;
    uint64_t seed;
};

static struct path start(size_t carries, int family)
{
    struct path path = {.now = 1000, .carries = carries, .seed = 1};
    pmtu_start(&path.pmtu, family, path.now);
    return path;
}

static void run(struct path *path, int64_t ms)
{
    for (int64_t end = path->now + ms; path->now < end;) {
        size_t sizes[] = {pmtu_tick(&path->pmtu, path->busy, path->now), NARROW_PROBE_MIN};
        if (sizes[0]) {
            assert_in_range(sizes[0], PMTU_MIN, TUNNEL_MTU);
            path->rounds++;
            path->now += ROUND_TRIP_MS;
        }
        for (size_t i = 0; sizes[0] && i < 2; i++)
            if (sizes[i] <= path->carries && unit_random(&path->seed, 100) >= path->loss)
                pmtu_answered(&path->pmtu, path->pmtu.round, sizes[i], path->now);
        int64_t next = pmtu_next(&path->pmtu, path->busy);
        assert_true(next > path->now);
        path->now = next < end ? next : end;
    }
}

TEST(every_size_is_found_within_a_second_and_never_overestimated)
{
    for (size_t carries = PMTU_MIN; carries <= TUNNEL_MTU; carries++) {
        struct path path = start(carries, carries % 2 ? AF_INET : AF_INET6);
        run(&path, 1000);
        assert_in_range(path.pmtu.mtu, carries - 3, carries);
    }
}

TEST(a_wide_path_takes_one_round_and_an_idle_one_no_more)
{
    struct path path = start(TUNNEL_MTU, AF_INET);
    run(&path, 3600 * 1000);
    assert_int_equal(path.rounds, 1);
    assert_int_equal(path.pmtu.mtu, TUNNEL_MTU);
}

TEST(a_path_that_narrows_is_noticed_under_traffic_and_so_is_its_widening)
{
    struct path path = start(TUNNEL_MTU, AF_INET);
    path.busy = true;
    run(&path, 5000);
    path.carries = 1218;
    run(&path, PMTU_CONFIRM_MS + 500);
    assert_int_equal(path.pmtu.mtu, 1218);
    run(&path, 3600 * 1000);
    path.carries = TUNNEL_MTU;
    run(&path, PMTU_RAISE_MAX_MS + 2 * PMTU_CONFIRM_MS);
    assert_int_equal(path.pmtu.mtu, TUNNEL_MTU);
}

TEST(silence_says_nothing_about_size_and_is_probed_ever_less)
{
    struct path never = start(0, AF_INET);
    run(&never, 3600 * 1000);
    assert_true(never.pmtu.mtu == TUNNEL_MTU && !never.pmtu.answered && never.rounds < 20);

    struct path cut = start(1218, AF_INET);
    cut.busy = true;
    run(&cut, 1000);
    cut.carries = 0;
    run(&cut, 60000);
    assert_int_equal(cut.pmtu.mtu, 1218);
}

TEST(random_loss_seldom_lowers_the_size_and_never_for_long)
{
    struct path path = start(TUNNEL_MTU, AF_INET);
    path.busy = true;
    path.loss = 10;
    unsigned lowered = 0;
    for (unsigned second = 0; second < 10000; second++) {
        run(&path, 1000);
        lowered += path.pmtu.mtu < TUNNEL_MTU;
    }
    assert_true(lowered < 200);
}

static size_t make_packet(uint8_t *out, bool ipv6, size_t size, uint8_t ecn)
{
    struct address end =
        ipv6 ? (struct address){AF_INET6, {0xfd, 1}} : (struct address){AF_INET, {10, 0, 0, 1}};
    for (size_t i = 0; i < size; i++)
        out[i] = (uint8_t)(i * 7 + size);
    ipedit_header(out, &end, &end, IPPROTO_UDP, 64, size - (ipv6 ? 40 : 20));
    out[1] = ipv6 ? (uint8_t)(0x80 | ecn << 4) : (uint8_t)(0xb8 | ecn);
    if (!ipv6)
        ipedit_checksum4(out);
    return size;
}

static struct reassembly reassembly;

static size_t join(struct narrow_pieces *pieces, size_t place, unsigned tunnel, uint8_t *out)
{
    assert_true(narrow_is_piece(pieces->bytes[place]));
    return narrow_join(&reassembly, tunnel, pieces->bytes[place], pieces->size, 0, out).size;
}

TEST(pieces_fit_the_path_and_join_in_any_order)
{
    uint8_t packet[TUNNEL_MTU], out[TUNNEL_MTU];
    struct narrow_pieces pieces;
    uint32_t id = 0;
    for (size_t mtu = PMTU_MIN; mtu < TUNNEL_MTU; mtu += 44) {
        for (size_t size = TUNNEL_MTU; size > mtu; size -= 13) {
            narrow_split(packet, make_packet(packet, size % 2, size, 0), mtu, ++id, &pieces);
            assert_true(pieces.size <= mtu && pieces.count <= NARROW_PIECES_MAX);
            for (size_t i = 1; i <= pieces.count; i++)
                assert_int_equal(join(&pieces, (i + id) % pieces.count, 1, out),
                                 i == pieces.count ? size : 0);
            assert_memory_equal(out, packet, size);
        }
    }
}

TEST(a_piece_from_another_tunnel_completes_nothing_and_a_mark_on_one_piece_is_kept)
{
    uint8_t packet[TUNNEL_MTU], out[TUNNEL_MTU];
    struct narrow_pieces pieces;
    narrow_split(packet, make_packet(packet, true, 1400, IPEDIT_ECT_0), 1218, 1u << 30, &pieces);
    assert_int_equal(join(&pieces, 0, 1, out), 0);
    assert_int_equal(join(&pieces, 1, 2, out), 0);
    assert_true(ipedit_take_outer_ecn(pieces.bytes[1], IPEDIT_ECN_MASK));
    assert_int_equal(join(&pieces, 1, 1, out), 1400);
    assert_int_equal(ipedit_ecn(out), IPEDIT_ECN_MASK);
}

TEST(the_outer_mark_is_taken_by_the_table_of_rfc_6040)
{
    /* By the inner field and then the outer: Not-ECT, ECT(1), ECT(0), CE. -1 is a drop. */
    static const int table[4][4] = {{0, 0, 0, -1}, {1, 1, 1, 3}, {2, 1, 2, 3}, {3, 3, 3, 3}};
    uint8_t packet[60], expected[60];
    for (unsigned i = 0; i < 32; i++) {
        int result = table[i % 4][i / 4 % 4];
        make_packet(packet, i / 16, sizeof packet, i % 4);
        assert_int_equal(ipedit_take_outer_ecn(packet, i / 4 % 4), result >= 0);
        make_packet(expected, i / 16, sizeof expected, result < 0 ? 0 : (uint8_t)result);
        assert_memory_equal(packet, expected, sizeof packet);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_size_is_found_within_a_second_and_never_overestimated),
        cmocka_unit_test(a_wide_path_takes_one_round_and_an_idle_one_no_more),
        cmocka_unit_test(a_path_that_narrows_is_noticed_under_traffic_and_so_is_its_widening),
        cmocka_unit_test(silence_says_nothing_about_size_and_is_probed_ever_less),
        cmocka_unit_test(random_loss_seldom_lowers_the_size_and_never_for_long),
        cmocka_unit_test(pieces_fit_the_path_and_join_in_any_order),
        cmocka_unit_test(
            a_piece_from_another_tunnel_completes_nothing_and_a_mark_on_one_piece_is_kept),
        cmocka_unit_test(the_outer_mark_is_taken_by_the_table_of_rfc_6040),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
