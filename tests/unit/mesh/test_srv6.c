#include "tests/unit/mesh/forward_packets.h"

#define HOST FORWARD_HOST
#define SERVICE FORWARD_SERVICE
#define END(node) "fdf4:" #node "::e"
#define EXIT(node) "fdf4:" #node "::d46"
#define FROM(node) "fdf4:" #node "::2"
#define EIGHT(last) PATH(END(b), END(c), END(b), END(c), END(b), END(c), END(b), last)

static struct bytes outward6(size_t size)
{
    return udp("fdf4:a::1", "2001:db8:7::1", size);
}

static struct bytes outward4(size_t size)
{
    return udp("10.0.0.10", "198.51.100.1", size);
}

static void steer_both(struct node *node, const char *const *path)
{
    add_policy(node, "::/0", "2001:db8:7::/48", path);
    add_policy(node, "0.0.0.0/0", "198.51.100.0/24", path);
}

/* What our own head sends, but for the flow label. */
static struct bytes ours(const char *const *path, struct bytes inner)
{
    struct bytes packet = wrap(FROM(a), path, 0, false, &inner);
    set_hop_limit(&packet, 255);
    return packet;
}

static struct outcome unlabelled(struct outcome outcome)
{
    assert_true(outcome.packets[0].at[1] & 15 || get16(outcome.packets[0].at + 2));
    outcome.packets[0].at[1] &= 0xf0;
    put16(outcome.packets[0].at + 2, 0);
    return outcome;
}

NODE_TEST(the_head_writes_the_standard_header)
{
    const char *const *path = PATH(END(b), END(c), END(b), EXIT(d));
    steer_both(node, path);
    assert_true(passed_as(unlabelled(put(node, HOST, outward6(99))), B, ours(path, outward6(99))));
    assert_true(passed_as(unlabelled(put(node, HOST, outward4(99))), B, ours(path, outward4(99))));
    assert_false(put(node, HOST, outward6(99)).untouched);
}

NODE_TEST(the_first_matching_policy_holds_and_only_for_the_host)
{
    add_route(node, "2001:db8::/32", NULL, D);
    add_policy(node, "2001:db8:1::/48", "2001:db8::/32", PATH(EXIT(b)));
    add_policy(node, "::/0", "2001:db8:7::/48", PATH(END(a), END(a), EXIT(c)));
    add_policy(node, "0.0.0.0/0", "0.0.0.0/0", PATH(EXIT(b)));
    assert_true(passed(put(node, HOST, udp("2001:db8:1::1", "2001:db8:7::1", 99)), B));
    assert_true(
        passed_as(unlabelled(put(node, HOST, outward6(99))), C, ours(PATH(EXIT(c)), outward6(99))));
    struct bytes plain = udp("fdf4:a::1", "2001:db8:8::1", 99);
    assert_true(passed_as(put(node, HOST, plain), D, plain));
    assert_true(passed(put(node, B, udp("fdf4:b::1", "2001:db8:7::1", 99)), D));
}

NODE_TEST(a_policy_that_cannot_be_followed_drops)
{
    add_route(node, "::/0", NULL, C);
    add_route(node, "2001:db8:7::/48", NULL, C);
    add_route(node, "2001:db8:a::/48", NULL, HOST);
    const char *const *paths[] = {PATH(END(9), EXIT(d)), PATH("2001:db8:e::1", EXIT(d)),
                                  PATH("2001:db8:a::1"), PATH(EXIT(a)), (const char *[]){NULL}};
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        node->plan.policy_count = 0;
        steer_both(node, paths[i]);
        assert_true(answered(put(node, HOST, outward6(99)), HOST, 1, 0, 0));
        assert_true(answered(put(node, HOST, outward4(99)), HOST, 3, 0, 0));
    }
}

NODE_TEST(a_steered_packet_never_leaves_by_a_default_or_a_lan)
{
    node->plan.exit = true;
    add_route(node, "::/0", NULL, C);
    add_route(node, "2001:db8:a::/48", NULL, HOST);
    struct bytes inner = udp("fdf4:b::1", "2001:db8:7::1", 99);
    const char *next[] = {END(9), "2001:db8:e::1", "2001:db8:a::1"};
    for (size_t i = 0; i < 2 * COUNT_OF(next); i++) {
        struct bytes packet =
            wrap(FROM(b), PATH(END(a), next[i / 2], EXIT(d)), i % 2, false, &inner);
        assert_true(answered(put(node, B, packet), B, 1, 0, 0));
    }
}

NODE_TEST(a_waypoint_moves_on_in_full_and_reduced_headers)
{
    struct bytes inner = udp("fdf4:b::1", "2001:db8:7::1", 99);
    const char *const *path = PATH(END(a), END(c), END(a), END(a), EXIT(d));
    for (int reduced = 0; reduced < 2; reduced++) {
        assert_true(passed_as(put(node, B, wrap("2001:db8:e::1", path, 0, reduced, &inner)), C,
                              aged(wrap("2001:db8:e::1", path, 1, reduced, &inner), 1)));
        assert_true(passed_as(put(node, C, wrap("2001:db8:e::1", path, 2, reduced, &inner)), D,
                              aged(wrap("2001:db8:e::1", path, 4, reduced, &inner), 2)));
    }
    node->plan.relay = false;
    assert_true(answered(put(node, B, wrap(FROM(b), path, 0, false, &inner)), B, 1, 1, 0));
}

NODE_TEST(a_waypoint_refuses_bad_headers)
{
    struct bytes inner = udp("fdf4:b::1", "2001:db8:7::1", 99);
    const struct bytes good = wrap(FROM(b), PATH(END(a), EXIT(d)), 0, false, &inner);
    const struct {
        unsigned at, value, type, code, pointer;
    } cases[] = {{7, 1, 3, 0, 0},   {42, 0, 4, 0, 42}, {43, 3, 4, 0, 43},
                 {44, 2, 4, 0, 43}, {43, 0, 4, 4, 80}, {6, IPPROTO_UDP, 4, 4, 40}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct bytes bad = good;
        bad.at[cases[i].at] = (uint8_t)cases[i].value;
        struct outcome outcome = put(node, B, bad);
        assert_true(answered(outcome, B, cases[i].type, cases[i].code, cases[i].pointer));
        assert_memory_equal(outcome.packets[0].at + 48, bad.at, bad.size);
    }
    struct bytes overlong = good;
    overlong.at[41] = 200;
    assert_true(dropped(put(node, B, overlong), FORWARD_MALFORMED));
    assert_true(dropped(put(node, B, wrap(FROM(b), PATH(END(a), "ff02::1"), 0, false, &inner)),
                        FORWARD_MALFORMED));
}

NODE_TEST(a_routing_header_that_cannot_be_followed_is_refused_by_its_type)
{
    struct bytes inner = udp("fdf4:b::1", "fdf4:a::1", 99);
    const char *addressees[] = {END(a), EXIT(a), FROM(a)};
    for (size_t i = 0; i < COUNT_OF(addressees); i++) {
        struct bytes packet = wrap(FROM(b), PATH(addressees[i], EXIT(d)), 0, false, &inner);
        packet.at[42] = 0;
        assert_true(answered(put(node, B, aged(packet, 63)), B, 4, 0, 42));
    }
    struct bytes spent = wrap(FROM(b), PATH(EXIT(a)), 0, false, &inner);
    spent.at[42] = 0;
    assert_true(passed_as(put(node, B, spent), HOST, inner));

    /* The service's address is no SID. */
    const char *const *onwards = PATH(FROM(a), EXIT(d));
    assert_true(answered(put(node, B, wrap(FROM(b), onwards, 0, false, &inner)), B, 4, 0, 42));
    assert_true(
        answered(put(node, HOST, wrap("fdf4:a::1", onwards, 0, false, &inner)), HOST, 4, 0, 42));
    assert_true(
        passed(put(node, B, wrap(FROM(b), PATH(END(a), FROM(a)), 0, false, &inner)), SERVICE));
}

/* Puts a Destination Options header at `at`, after the header whose Next Header is at `link`. The
 * option is its last, 6 bytes in, after both kinds of padding. */
static struct bytes with_option(struct bytes packet, size_t link, size_t at, uint8_t option)
{
    memmove(packet.at + at + 8, packet.at + at, packet.size - at);
    memcpy(packet.at + at, (uint8_t[]){packet.at[link], 0, 0, 1, 1, 0xff, option, 0}, 8);
    packet.at[link] = IPPROTO_DSTOPTS;
    packet.size += 8;
    put16(packet.at + 4, packet.size - 40);
    return packet;
}

NODE_TEST(an_unknown_destination_option_is_treated_as_its_type_says)
{
    struct bytes inner = udp("fdf4:b::1", "fdf4:a::1", 99);
    struct bytes to_end = wrap(FROM(b), PATH(END(a), EXIT(d)), 0, false, &inner);
    struct bytes to_exit = wrap(FROM(b), PATH(END(c), EXIT(a)), 1, false, &inner);
    const struct {
        struct bytes packet;
        unsigned link, at, port;
    } cases[] = {{to_end, 6, 40, D},
                 {to_exit, 6, 40, HOST},
                 {to_exit, 40, 80, HOST},
                 {udp(FROM(b), FROM(a), 99), 6, 40, SERVICE}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        for (unsigned action = 0; action < 4; action++) {
            struct outcome outcome =
                put(node, B,
                    with_option(cases[i].packet, cases[i].link, cases[i].at, action << 6 | 30));
            assert_true(action == 0   ? passed(outcome, cases[i].port)
                        : action == 1 ? dropped(outcome, FORWARD_MALFORMED)
                                      : answered(outcome, B, 4, 2, cases[i].at + 6));
        }
    }
    struct bytes overrun = with_option(to_end, 6, 40, 30);
    overrun.at[47] = 1;
    assert_true(dropped(put(node, B, overrun), FORWARD_MALFORMED));
    /* These are for the exit, another node and the host's kernel to judge. */
    assert_true(passed(put(node, B, with_option(to_end, 40, 80, 0x9e)), D));
    assert_true(passed(put(node, B, with_option(udp(FROM(b), FROM(c), 99), 6, 40, 0x9e)), C));
    assert_true(passed(put(node, B, with_option(inner, 6, 40, 0x9e)), HOST));
}

NODE_TEST(the_longest_path_fits_and_a_longer_is_refused)
{
    const char *path[FORWARD_SEGMENTS_MAX + 2] = {END(a)};
    for (size_t i = 1; i <= FORWARD_SEGMENTS_MAX; i++)
        path[i] = END(b);
    steer_both(node, path + 1);
    assert_true(
        passed_as(unlabelled(put(node, HOST, outward6(99))), B, ours(path + 1, outward6(99))));
    assert_int_equal(put(node, HOST, outward6(1400)).count, 2);
    struct bytes inner = udp("fdf4:c::1", "2001:db8:7::1", 99);
    assert_true(answered(put(node, C, wrap(FROM(c), path, 0, false, &inner)), C, 4, 0, 43));
    path[FORWARD_SEGMENTS_MAX] = NULL;
    assert_true(passed(put(node, C, wrap(FROM(c), path, 0, false, &inner)), B));
}

NODE_TEST(a_path_may_cross_its_head_but_not_end_there)
{
    node->plan.exit = true;
    struct bytes inner = outward6(99), foreign = udp("fdf4:b::1", "fdf4:a::1", 99);
    assert_true(
        passed(put(node, B, wrap(FROM(a), PATH(END(b), END(a), EXIT(d)), 1, false, &inner)), D));
    assert_true(passed(put(node, B, wrap(FROM(a), PATH(END(b), EXIT(d)), 1, false, &inner)), D));
    struct bytes spoofed[] = {wrap(FROM(a), PATH(END(a), "fdf4:a::1"), 0, false, &foreign),
                              wrap(FROM(a), PATH(EXIT(a)), 0, false, &foreign),
                              wrap(FROM(b), PATH(EXIT(a)), 0, false, &inner)};
    for (size_t i = 0; i < COUNT_OF(spoofed); i++)
        assert_true(dropped(put(node, B, spoofed[i]), FORWARD_SPOOFED));
}

NODE_TEST(the_host_may_not_address_a_sid)
{
    add_route(node, "2001:db8:e::/48", NULL, B);
    add_policy(node, "::/0", "2001:db8:7::/48", PATH("2001:db8:e::1", EXIT(d)));
    add_policy(node, "::/0", "fdf4:d::/64", PATH(EXIT(d)));
    struct bytes inner = outward6(99);
    const char *sids[] = {END(a), EXIT(a), END(b), EXIT(d), "2001:db8:e::1"};
    for (size_t i = 0; i < COUNT_OF(sids); i++) {
        struct bytes packet = wrap("2001:db8:1::1", PATH(sids[i], EXIT(c)), 0, false, &inner);
        assert_true(answered(put(node, HOST, packet), HOST, 1, 1, 0));
    }
    assert_true(passed(put(node, HOST, udp("fdf4:a::1", "2001:db8:e::2", 99)), B));
    assert_true(dropped(put(node, HOST, udp(FROM(c), "fdf4:b::1", 99)), FORWARD_SPOOFED));
}

static struct bytes for_exit(struct bytes inner)
{
    return wrap(FROM(b), PATH(END(c), EXIT(a)), 1, false, &inner);
}

NODE_TEST(only_an_exit_unwraps_for_the_outside)
{
    add_route(node, "192.0.2.0/24", NULL, HOST);
    add_route(node, "0.0.0.0/0", NULL, D);
    struct bytes inside[] = {udp("fdf4:b::1", "fdf4:a::1", 99), udp("10.0.0.11", "10.0.0.10", 99),
                             udp("10.0.0.11", "192.0.2.1", 99)};
    for (size_t i = 0; i < COUNT_OF(inside); i++)
        assert_true(passed_as(put(node, C, for_exit(inside[i])), HOST, inside[i]));
    struct bytes outside[] = {udp("fdf4:b::1", "2001:db8:7::1", 99),
                              udp("10.0.0.11", "198.51.100.1", 99)};
    struct bytes member = udp("fdf4:b::1", "fdf4:d::1", 99);
    assert_true(answered(put(node, C, for_exit(member)), B, 1, 1, 0));
    for (size_t i = 0; i < COUNT_OF(outside); i++) {
        node->plan.exit = false;
        assert_true(answered(put(node, C, for_exit(outside[i])), B, 1, 1, 0));
        node->plan.exit = true;
        assert_true(passed_as(put(node, C, for_exit(outside[i])), HOST, outside[i]));
    }
    assert_true(passed_as(put(node, C, for_exit(member)), D, aged(member, 1)));
    add_route(node, "198.18.0.2/32", NULL, B);
    member = udp("10.0.0.11", "198.18.0.2", 99);
    assert_true(passed_as(put(node, C, for_exit(member)), B, aged(member, 1)));
}

NODE_TEST(an_exit_checks_what_is_inside)
{
    node->plan.exit = true;
    struct bytes inner = udp("fdf4:b::1", "2001:db8:7::1", 99);
    assert_true(passed_as(put(node, B, make(FROM(b), EXIT(a), 41, inner.at, 99)), HOST, inner));
    assert_true(passed_as(put(node, B, wrap(FROM(b), PATH(END(a), EXIT(a)), 0, true, &inner)), HOST,
                          inner));
    assert_true(answered(put(node, B, wrap(FROM(b), PATH(EXIT(a), END(c)), 0, false, &inner)), B, 4,
                         0, 43));
    assert_true(answered(put(node, B, udp(FROM(b), EXIT(a), 99)), B, 4, 4, 40));
    assert_true(dropped(put(node, B, make(FROM(b), EXIT(a), 4, inner.at, 99)), FORWARD_MALFORMED));
    assert_true(dropped(put(node, B, make(FROM(b), EXIT(a), 41, inner.at, 98)), FORWARD_MALFORMED));
    assert_true(answered(put(node, B, for_exit(udp("fdf4:b::1", END(c), 99))), B, 1, 1, 0));
    assert_true(answered(put(node, B, for_exit(udp("fdf4:b::1", "fdf4:9::1", 99))), B, 1, 0, 0));
    assert_true(dropped(put(node, B, for_exit(udp("fe80::1", "ff02::1:6", 99))), FORWARD_SCOPE));
    assert_true(
        dropped(put(node, B, for_exit(udp("10.0.0.11", "169.254.10.20", 99))), FORWARD_SCOPE));
}

NODE_TEST(congestion_marks_cross_the_tunnel)
{
    steer_both(node, PATH(EXIT(d)));
    struct bytes out = outward4(99), in = udp("10.0.0.11", "10.0.0.10", 99);
    out.at[1] = 0xba;
    assert_int_equal(get16(put(node, HOST, out).packets[0].at) >> 4, 0x6ba);
    for (uint8_t ecn = 0; ecn < 4; ecn++) {
        in.at[1] = ecn;
        seal_header(&in);
        struct bytes marked = for_exit(in);
        marked.at[1] = 0x30;
        struct outcome outcome = put(node, C, marked);
        assert_true(passed(outcome, HOST));
        assert_int_equal(outcome.packets[0].at[1], ecn ? 3 : 0);
    }
}

NODE_TEST(steered_tcp_is_clamped_by_what_comes_back)
{
    add_route(node, "2001:db8:8::/48", NULL, D);
    steer_both(node, EIGHT(EXIT(d)));
    assert_true(passed_as(put(node, D, syn("2001:db8:7::1", "fdf4:a::1", 1440, 0)), HOST,
                          syn("2001:db8:7::1", "fdf4:a::1", 1400 - 176 - 60, 0)));
    assert_true(passed_as(put(node, D, syn("198.51.100.1", "10.0.0.10", 1460, 1)), HOST,
                          syn("198.51.100.1", "10.0.0.10", 1400 - 176 - 40, 1)));
    assert_true(passed_as(put(node, D, syn("2001:db8:8::1", "fdf4:a::1", 1440, 0)), HOST,
                          syn("2001:db8:8::1", "fdf4:a::1", 1340, 0)));
    assert_true(passed_as(unlabelled(put(node, HOST, syn("10.0.0.10", "198.51.100.1", 1360, 0))), B,
                          ours(EIGHT(EXIT(d)), syn("10.0.0.10", "198.51.100.1", 1184, 0))));
}

/* Takes what this node sent through the waypoints of EIGHT and its exit, playing each in turn. */
static struct outcome follow(struct node *node, struct outcome sent, bool backwards)
{
    struct forward_plan head = node->plan;
    struct outcome outcome = {0};
    node->plan.ipv4.family = 0;
    node->plan.exit = true;
    for (size_t i = 0; i < sent.count; i++) {
        outcome.packets[0] = sent.packets[backwards ? sent.count - 1 - i : i];
        for (const char *const *sid = EIGHT(EXIT(d)); *sid; sid++) {
            node->plan.node = ip(*sid);
            outcome = put(node, B, outcome.packets[0]);
            assert_int_equal(outcome.drop_count, 0);
        }
    }
    node->plan = head;
    return outcome;
}

NODE_TEST(every_size_arrives_through_eight_segments)
{
    add_route(node, "fdf4:a::/64", NULL, B); /* the exit's way back */
    add_route(node, "10.0.0.10", NULL, B);
    steer_both(node, EIGHT(EXIT(d)));
    for (size_t size = 1200; size <= 1400; size++) {
        struct bytes packets[] = {outward6(size), outward4(size), without_df(outward4(size))};
        for (size_t i = 0; i < COUNT_OF(packets); i++) {
            struct outcome sent = put(node, HOST, packets[i]);
            assert_int_equal(sent.count, size <= 1224 ? 1 : 2);
            assert_true(passed_as(follow(node, sent, size % 2), HOST, packets[i]));
        }
    }
    assert_true(answered(put(node, HOST, outward6(1401)), HOST, 2, 0, 1400));
}

NODE_TEST(a_foreign_exit_gets_no_outer_fragments_if_that_can_be_helped)
{
    steer_both(node, PATH(END(b), "2001:db8:e::d"));
    assert_true(passed(put(node, HOST, outward6(1320)), B));
    assert_true(answered(put(node, HOST, outward6(1321)), HOST, 2, 0, 1320));
    assert_true(answered(put(node, HOST, outward4(1321)), HOST, 3, 4, 1320));
    struct outcome outcome = put(node, HOST, without_df(outward4(1400)));
    assert_int_equal(outcome.count, 2);
    assert_true(outcome.packets[0].at[40] == 4 && outcome.packets[1].at[40] == 4);
    assert_int_equal(get16(outcome.packets[0].at + 80 + 6), 0x2000);
    assert_int_equal(get16(outcome.packets[1].at + 80 + 6), 1296 / 8);

    node->plan.policy_count = 0;
    add_policy(node, "::/0", "2001:db8:7::/48", EIGHT(EXIT(d)))->foreign_exit = true;
    assert_true(answered(put(node, HOST, outward6(1281)), HOST, 2, 0, 1280));
    outcome = put(node, HOST, outward6(1280));
    assert_true(outcome.count == 2 && outcome.packets[0].at[40] == IPPROTO_FRAGMENT);
}

static struct bytes piece(const struct bytes *whole, unsigned id, size_t start, size_t end,
                          bool more)
{
    uint8_t payload[ROOM] = {41};
    put16(payload + 2, start | more);
    put16(payload + 6, id);
    memcpy(payload + 8, whole->at + start, end - start);
    return make(FROM(b), EXIT(a), IPPROTO_FRAGMENT, payload, 8 + end - start);
}

static bool kept(struct outcome outcome)
{
    return !outcome.count && !outcome.drop_count;
}

NODE_TEST(fragments_that_disagree_end_their_packet)
{
    struct bytes whole = udp("fdf4:b::1", "fdf4:a::1", 1000);
    const struct {
        size_t start, end;
        bool more;
    } after_the_last[] = {{792, 808, true}, {800, 1000, false}, {1000, 1008, true}, {8, 16, false}};
    for (unsigned id = 0; id < COUNT_OF(after_the_last); id++) {
        assert_true(kept(put(node, B, piece(&whole, id, 800, 1000, false))));
        struct bytes bad = piece(&whole, id, after_the_last[id].start, after_the_last[id].end,
                                 after_the_last[id].more);
        assert_true(dropped(put(node, B, bad), FORWARD_FRAGMENTS));
        assert_true(kept(put(node, B, piece(&whole, id, 0, 800, true))));
    }
    assert_true(dropped(put(node, B, piece(&whole, 9, 0, 801, true)), FORWARD_FRAGMENTS));
    assert_true(dropped(put(node, B, piece(&whole, 9, 1400, 1401, false)), FORWARD_FRAGMENTS));
    assert_true(passed_as(put(node, B, piece(&whole, 9, 0, 1000, false)), HOST, whole));
}

NODE_TEST(old_fragments_make_way)
{
    struct bytes whole = udp("fdf4:b::1", "fdf4:a::1", 1000);
    unsigned given_up = 0;
    for (unsigned id = 0; id < 1000; id++, node->now_ms++)
        given_up += put(node, B, piece(&whole, id, 0, 800, true)).drops[FORWARD_FRAGMENTS];
    assert_int_equal(given_up, 1000 - 256);
    assert_true(passed_as(put(node, B, piece(&whole, 744, 800, 1000, false)), HOST, whole));
    node->now_ms += 2001;
    assert_true(dropped(put(node, B, piece(&whole, 999, 800, 1000, false)), FORWARD_FRAGMENTS));
}

NODE_TEST(reassembly_is_no_way_around_the_exit_setting)
{
    struct bytes whole = udp("fdf4:b::1", "2001:db8:7::1", 1000);
    assert_true(kept(put(node, B, piece(&whole, 1, 0, 800, true))));
    assert_true(answered(put(node, B, piece(&whole, 1, 800, 1000, false)), B, 1, 1, 0));
}

NODE_TEST(the_sender_hears_of_errors_inside_the_tunnel)
{
    const char *const *path = PATH(END(b), EXIT(d));
    steer_both(node, path);
    struct bytes six = ours(path, outward6(99)), four = ours(path, outward4(99));
    struct outcome outcome = put(node, B, icmp(FROM(b), FROM(a), 1, 0, 0, &six));
    assert_true(answered(outcome, HOST, 1, 0, 0));
    assert_memory_equal(outcome.packets[0].at + 48, six.at + 80, 99);
    assert_true(answered(put(node, B, icmp(FROM(b), FROM(a), 1, 1, 0, &four)), HOST, 3, 13, 0));
    assert_true(
        answered(put(node, B, icmp(FROM(b), FROM(a), 2, 0, 1300, &four)), HOST, 3, 4, 1220));
    assert_true(answered(put(node, B, icmp(FROM(b), FROM(a), 2, 0, 1300, &six)), HOST, 2, 0, 1280));

    struct bytes not_steered = ours(path, udp("fdf4:a::1", "2001:db8:8::1", 99));
    struct bytes not_our_side = ours(path, udp("2001:db8:9::1", "2001:db8:7::1", 99));
    assert_int_equal(put(node, B, icmp(FROM(b), FROM(a), 1, 0, 0, &not_steered)).count, 0);
    assert_int_equal(put(node, B, icmp(FROM(b), FROM(a), 1, 0, 0, &not_our_side)).count, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_NODE(the_head_writes_the_standard_header),
        WITH_NODE(the_first_matching_policy_holds_and_only_for_the_host),
        WITH_NODE(a_policy_that_cannot_be_followed_drops),
        WITH_NODE(a_steered_packet_never_leaves_by_a_default_or_a_lan),
        WITH_NODE(a_waypoint_moves_on_in_full_and_reduced_headers),
        WITH_NODE(a_waypoint_refuses_bad_headers),
        WITH_NODE(a_routing_header_that_cannot_be_followed_is_refused_by_its_type),
        WITH_NODE(an_unknown_destination_option_is_treated_as_its_type_says),
        WITH_NODE(the_longest_path_fits_and_a_longer_is_refused),
        WITH_NODE(a_path_may_cross_its_head_but_not_end_there),
        WITH_NODE(the_host_may_not_address_a_sid),
        WITH_NODE(only_an_exit_unwraps_for_the_outside),
        WITH_NODE(an_exit_checks_what_is_inside),
        WITH_NODE(congestion_marks_cross_the_tunnel),
        WITH_NODE(steered_tcp_is_clamped_by_what_comes_back),
        WITH_NODE(every_size_arrives_through_eight_segments),
        WITH_NODE(a_foreign_exit_gets_no_outer_fragments_if_that_can_be_helped),
        WITH_NODE(fragments_that_disagree_end_their_packet),
        WITH_NODE(old_fragments_make_way),
        WITH_NODE(reassembly_is_no_way_around_the_exit_setting),
        WITH_NODE(the_sender_hears_of_errors_inside_the_tunnel),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
