#include "services/mesh/forward/icmp.h"
#include "tests/unit/mesh/forward_packets.h"

#define HOST FORWARD_HOST
#define SERVICE FORWARD_SERVICE

static struct subnet random_subnet(uint64_t *seed, int family)
{
    /* Few distinct bits, so that prefixes nest and repeat. */
    struct subnet subnet = {{family, {0x20}}, unit_random(seed, family == AF_INET ? 33 : 129)};
    for (unsigned i = 1; i < (family == AF_INET ? 4 : 16); i++)
        subnet.address.bytes[i] = (uint8_t[]){0, 0, 0, 0, 0, 0, 1, 0x80}[unit_random(seed, 8)];
    return subnet;
}

static unsigned search_every_route(const struct forward_plan *plan, const struct address *from,
                                   const struct address *to)
{
    const struct forward_route *best = NULL;
    for (const struct forward_route *r = plan->routes; r < plan->routes + plan->route_count; r++) {
        if (address_in_subnet(to, &r->to) && address_in_subnet(from, &r->from) &&
            (!best || r->to.prefix > best->to.prefix ||
             (r->to.prefix == best->to.prefix && r->from.prefix > best->from.prefix)))
            best = r;
    }
    return best ? best->port : FORWARD_DROP;
}

TEST(lookups_agree_with_a_search_of_every_route)
{
    uint64_t seed = 1;
    for (size_t count = 0; count < 3000; count = 3 * count + 1) {
        struct forward_route *routes = memory_zeroed((count + 1) * sizeof *routes);
        for (size_t i = 0; i < count; i++) {
            int family = i % 2 ? AF_INET : AF_INET6;
            routes[i] =
                (struct forward_route){random_subnet(&seed, family), random_subnet(&seed, family),
                                       .port = i % TUNNELS_MAX};
            if (!unit_random(&seed, 4))
                routes[i].from.prefix = 0;
        }
        struct forward_plan plan = {ip("fdf4:a::"), .routes = routes, .route_count = count};
        struct forward_table *table = forward_table_new(&plan);
        for (unsigned i = 0; i < 2000; i++) {
            struct address from = random_subnet(&seed, i % 2 ? AF_INET : AF_INET6).address;
            struct address to = random_subnet(&seed, from.family).address;
            assert_int_equal(forward_table_port(table, &from, &to),
                             search_every_route(&plan, &from, &to));
        }
        forward_table_free(table);
        free(routes);
    }
}

NODE_TEST(the_destination_counts_before_the_source)
{
    add_route(node, "::/0", "2001:db8:2::/48", B);
    add_route(node, "2001:db8:1::/48", NULL, C);
    add_route(node, "2001:db8:1:1::/64", "2001:db8:3::/48", D);
    assert_true(passed(put(node, HOST, udp("2001:db8:2::1", "2001:db8:1:1::1", 99)), C));
    assert_true(passed(put(node, HOST, udp("2001:db8:3::1", "2001:db8:1:1::1", 99)), D));
    assert_true(passed(put(node, HOST, udp("2001:db8:2::1", "2001:db8:9::1", 99)), B));
    assert_true(
        answered(put(node, HOST, udp("2001:db8:3::1", "2001:db8:9::1", 99)), HOST, 1, 0, 0));
}

NODE_TEST(a_route_that_was_not_accepted_takes_no_part_of_one_that_was)
{
    add_route(node, "2001:db8:7::/48", NULL, D);
    add_route(node, "192.0.2.0/24", NULL, FORWARD_DROP);
    size_t accepted = node->plan.route_count;
    add_route(node, "2001:db8:7::/64", NULL, B);
    add_route(node, "192.0.2.0/24", "10.0.0.0/8", B);
    add_route(node, "198.51.100.0/24", NULL, B);
    for (size_t i = accepted; i < node->plan.route_count; i++)
        node->routes[i].for_others = true;
    struct bytes nothing = {0};
    struct bytes probe = icmp("fdf4:a::1", "2001:db8:7::1", 128, 0, 0, &nothing);
    struct bytes reply = icmp("fdf4:a::2", "2001:db8:7::1", 129, 0, 0, &nothing);
    assert_true(passed(put(node, HOST, udp("fdf4:a::1", "2001:db8:7::1", 99)), D));
    assert_true(answered(put(node, HOST, udp("10.0.0.10", "192.0.2.1", 99)), HOST, 3, 0, 0));
    assert_true(passed(put(node, SERVICE, probe), D));
    assert_true(passed(put(node, SERVICE, reply), B));
    assert_true(passed(put(node, C, udp("fdf4:c::1", "2001:db8:7::1", 99)), B));
    assert_true(passed(put(node, HOST, udp("10.0.0.10", "198.51.100.1", 99)), B));
}

NODE_TEST(nor_does_it_take_what_is_steered_to_a_segment_there)
{
    const char *const *path = PATH("2001:db8:7::d46");
    add_policy(node, "::/0", "2001:db8:9::/48", path);
    add_route(node, "::/0", NULL, C);
    add_route(node, "2001:db8:7::/64", NULL, B);
    node->routes[node->plan.route_count - 1].for_others = true;
    struct bytes inner = udp("fdf4:a::1", "2001:db8:9::1", 99);
    struct bytes probe = wrap("fdf4:a::2", path, 0, false, &inner);
    assert_true(passed(put(node, HOST, inner), B));
    assert_true(passed(put(node, SERVICE, probe), B));

    add_route(node, "2001:db8:7::/48", NULL, D);
    assert_true(passed(put(node, HOST, inner), D));
    assert_true(passed(put(node, SERVICE, probe), D));
    node->routes[node->plan.route_count - 1].port = FORWARD_DROP;
    assert_true(answered(put(node, HOST, inner), HOST, 1, 0, 0));
}

NODE_TEST(only_relaying_changes_a_packet)
{
    const char *ends[][3] = {{"fdf4:a::1", "fdf4:b::1", "fdf4:c::1"},
                             {"10.0.0.10", "10.0.0.11", "10.0.0.12"}};
    for (size_t i = 0; i < 2; i++) {
        struct bytes out = udp(ends[i][0], ends[i][1], 1400),
                     in = udp(ends[i][1], ends[i][0], 1400);
        struct bytes through = udp(ends[i][1], ends[i][2], 1400);
        assert_true(passed_as(put(node, HOST, out), B, out) && put(node, HOST, out).untouched);
        assert_true(passed_as(put(node, B, in), HOST, in) && put(node, B, in).untouched);
        assert_true(passed_as(put(node, B, through), C, aged(through, 1)));
        assert_false(put(node, B, through).untouched);
    }
}

NODE_TEST(padding_is_cut_and_short_packets_are_dropped)
{
    struct bytes packets[] = {udp("fdf4:b::1", "fdf4:a::1", 60), udp("10.0.0.11", "10.0.0.10", 60)};
    for (size_t i = 0; i < 2; i++) {
        struct bytes packet = packets[i];
        for (packet.size = 0; packet.size < 60; packet.size++)
            assert_true(dropped(put(node, B, packet), FORWARD_MALFORMED));
        packet.size = 70;
        assert_true(passed_as(put(node, B, packet), HOST, packets[i]));
    }
    packets[1].at[0] = 0x44;
    assert_true(dropped(put(node, B, packets[1]), FORWARD_MALFORMED));
}

NODE_TEST(an_expired_packet_is_quoted_to_its_source)
{
    struct bytes six = aged(udp("fdf4:b::1", "fdf4:c::1", 1400), 63);
    struct outcome outcome = put(node, B, six);
    assert_true(answered(outcome, B, 3, 0, 0) && outcome.drops[FORWARD_HOP_LIMIT]);
    assert_int_equal(outcome.packets[0].size, 1280);
    assert_memory_equal(outcome.packets[0].at + 8, ip("fdf4:a::2").bytes, 16);
    assert_memory_equal(outcome.packets[0].at + 48, six.at, 1232);

    struct bytes four = aged(udp("10.0.0.11", "10.0.0.12", 1400), 63);
    outcome = put(node, B, four);
    assert_true(answered(outcome, B, 11, 0, 0));
    assert_int_equal(outcome.packets[0].size, 576);
    assert_memory_equal(outcome.packets[0].at + 12, ip("10.0.0.10").bytes, 4);
    node->plan.ipv4.family = 0;
    outcome = put(node, B, four);
    assert_memory_equal(outcome.packets[0].at + 12, ip("192.0.0.8").bytes, 4);
}

NODE_TEST(errors_are_not_sent_about_errors_or_later_fragments)
{
    struct bytes body = udp("fdf4:c::1", "fdf4:b::1", 60);
    assert_true(
        dropped(put(node, B, icmp("fdf4:b::1", "fdf4:9::1", 1, 0, 0, &body)), FORWARD_NO_ROUTE));
    assert_true(
        dropped(put(node, B, icmp("10.0.0.11", "10.9.9.9", 3, 0, 0, &body)), FORWARD_NO_ROUTE));
    assert_true(
        answered(put(node, B, icmp("fdf4:b::1", "fdf4:9::1", 128, 0, 0, &body)), B, 1, 0, 0));
    assert_true(answered(put(node, B, icmp("10.0.0.11", "10.9.9.9", 8, 0, 0, &body)), B, 3, 0, 0));

    uint8_t hidden[16] = {IPPROTO_ICMPV6, 0, 1, 4, [8] = 1};
    assert_true(dropped(put(node, B, make("fdf4:b::1", "fdf4:9::1", IPPROTO_DSTOPTS, hidden, 16)),
                        FORWARD_NO_ROUTE));
    struct bytes later = udp("10.0.0.11", "10.9.9.9", 60);
    put16(later.at + 6, 100);
    assert_true(dropped(put(node, B, later), FORWARD_NO_ROUTE));
}

NODE_TEST(a_later_ipv6_fragment_is_answered_if_it_expires_or_is_too_big)
{
    uint8_t later[1400] = {IPPROTO_UDP, [3] = 8};
    struct bytes large = make("fdf4:b::1", "fdf4:c::1", IPPROTO_FRAGMENT, later, sizeof later);
    assert_true(answered(put(node, B, large), B, 2, 0, 1400));
    assert_true(answered(put(node, B, aged(large, 63)), B, 3, 0, 0));
    assert_true(dropped(put(node, B, make("fdf4:b::1", "fdf4:9::1", IPPROTO_FRAGMENT, later, 16)),
                        FORWARD_NO_ROUTE));
    large.at[40] = IPPROTO_ICMPV6; /* it may be part of an error */
    assert_true(dropped(put(node, B, large), FORWARD_TOO_BIG));
}

NODE_TEST(errors_are_limited_for_each_neighbour_and_kind)
{
    struct bytes lost = udp("fdf4:b::1", "fdf4:9::1", 60);
    size_t sent = 0;
    for (unsigned i = 0; i < 200; i++)
        sent += put(node, B, lost).count;
    assert_int_equal(sent, 50);
    assert_true(answered(put(node, C, udp("fdf4:c::1", "fdf4:9::1", 60)), C, 1, 0, 0));
    assert_true(answered(put(node, B, udp("fdf4:b::1", "fdf4:c::1", 1401)), B, 2, 0, 1400));
    for (sent = 0; node->now_ms < 2000; node->now_ms++)
        sent += put(node, B, lost).count;
    assert_int_equal(sent, 99);
}

NODE_TEST(large_ipv4_is_refused_or_fragmented)
{
    struct bytes large = udp("10.0.0.11", "10.0.0.12", 1500);
    assert_true(answered(put(node, B, large), B, 3, 4, 1400));

    /* A middle fragment with two options, of which the first asks to be copied. */
    large.at[0] = 0x47;
    memcpy(large.at + 20, (uint8_t[]){0x94, 4, 0, 0, 7, 3, 4, 0}, 8);
    put16(large.at + 6, 0x2000 + 10);
    seal_header(&large);
    struct outcome outcome = put(node, B, large);
    assert_int_equal(outcome.count, 2);
    const struct bytes *first = &outcome.packets[0], *second = &outcome.packets[1];
    assert_int_equal(first->size, 28 + 1368);
    assert_int_equal(get16(first->at + 6), 0x2000 + 10);
    assert_memory_equal(first->at + 20, large.at + 20, first->size - 20);
    assert_int_equal(get16(second->at + 2), 28 + 104);
    assert_int_equal(get16(second->at + 6), 0x2000 + 10 + 1368 / 8);
    assert_int_equal(second->at[8], 63);
    assert_memory_equal(second->at + 20, ((uint8_t[]){0x94, 4, 0, 0, 1, 1, 1, 0}), 8);
    assert_memory_equal(second->at + 28, large.at + first->size, 104);
}

NODE_TEST(the_mss_is_lowered_at_any_alignment_and_never_raised)
{
    for (size_t nops = 0; nops < 4; nops++) {
        assert_true(passed_as(put(node, HOST, syn("fdf4:a::1", "fdf4:b::1", 8940, nops)), B,
                              syn("fdf4:a::1", "fdf4:b::1", 1340, nops)));
        assert_true(passed_as(put(node, B, syn("10.0.0.11", "10.0.0.10", 1460, nops)), HOST,
                              syn("10.0.0.11", "10.0.0.10", 1360, nops)));
    }
    struct bytes small = syn("10.0.0.10", "10.0.0.11", 536, 0);
    assert_true(passed_as(put(node, HOST, small), B, small));
    struct bytes endless = syn("10.0.0.10", "10.0.0.11", 1460, 2);
    memcpy(endless.at + 40, (uint8_t[]){9, 0}, 2);
    assert_true(passed_as(put(node, HOST, endless), B, endless));
}

NODE_TEST(link_local_and_multicast_go_no_further)
{
    add_route(node, "::/0", NULL, C);
    add_route(node, "0.0.0.0/0", NULL, HOST);
    const char *ends[][2] = {{"fe80::1", "ff02::1:6"},       {"fe80::1", "fe80::2"},
                             {"fdf4:b::1", "ff0e::1"},       {"10.0.0.11", "224.0.0.251"},
                             {"10.0.0.11", "169.254.10.20"}, {"10.0.0.11", "255.255.255.255"}};
    for (size_t i = 0; i < COUNT_OF(ends); i++) {
        assert_true(passed(put(node, B, udp(ends[i][0], ends[i][1], 60)), SERVICE));
        assert_true(dropped(put(node, HOST, udp(ends[i][0], ends[i][1], 60)), FORWARD_SCOPE));
    }
    assert_true(dropped(put(node, B, udp("fe80::1", "fdf4:c::1", 60)), FORWARD_SCOPE));
    assert_true(dropped(put(node, B, udp("10.0.0.11", "127.0.0.1", 60)), FORWARD_MALFORMED));
    assert_true(dropped(put(node, B, udp("::1", "fdf4:a::1", 60)), FORWARD_MALFORMED));
}

NODE_TEST(the_host_gets_only_what_is_ours_or_announced)
{
    add_route(node, "192.0.2.0/24", NULL, HOST);
    add_route(node, "fdf4:a::/65", NULL, C);
    add_route(node, "fdf4:a::1", NULL, C);
    assert_true(passed(put(node, B, udp("10.0.0.11", "192.0.2.7", 60)), HOST));
    assert_true(passed(put(node, B, udp("fdf4:b::1", "fdf4:a::1", 60)), HOST));
    assert_true(passed(put(node, B, udp("fdf4:b::1", "fdf4:a::2", 60)), SERVICE));
    assert_true(answered(put(node, B, udp("fdf4:b::1", "fdf4:a::3", 60)), B, 1, 0, 0));
    assert_true(answered(put(node, B, udp("10.0.0.11", "192.0.3.7", 60)), B, 3, 0, 0));
    assert_true(answered(put(node, HOST, udp("10.0.0.10", "192.0.2.7", 60)), HOST, 3, 0, 0));
}

NODE_TEST(no_tunnel_may_use_our_addresses)
{
    const char *ends[][2] = {{"fdf4:a::1", "fdf4:a::1"}, {"fdf4:a::1", "fdf4:c::1"},
                             {"fdf4:a::2", "fdf4:c::2"}, {"fdf4:a::1", "ff02::1:6"},
                             {"10.0.0.10", "10.0.0.10"}, {"10.0.0.10", "10.0.0.12"}};
    for (size_t i = 0; i < COUNT_OF(ends); i++)
        assert_true(dropped(put(node, B, udp(ends[i][0], ends[i][1], 60)), FORWARD_SPOOFED));
}

NODE_TEST(an_overlay_address_follows_no_shorter_route)
{
    add_route(node, "::/0", NULL, HOST);
    add_route(node, "fc00::/7", NULL, C);
    assert_true(answered(put(node, B, udp("fdf4:b::1", "fdf4:9::1", 60)), B, 1, 0, 0));
    assert_true(answered(put(node, HOST, udp("fdf4:a::1", "fdf4:9::1", 60)), HOST, 1, 0, 0));
    assert_true(passed(put(node, HOST, udp("fdf4:a::1", "fdf5:9::1", 60)), C));
}

NODE_TEST(a_held_prefix_hides_a_shorter_one)
{
    add_route(node, "198.51.100.0/24", NULL, FORWARD_DROP);
    add_route(node, "0.0.0.0/0", NULL, C);
    assert_true(answered(put(node, HOST, udp("10.0.0.10", "198.51.100.1", 60)), HOST, 3, 0, 0));
}

NODE_TEST(without_relay_nothing_passes_between_tunnels)
{
    node->plan.relay = false;
    assert_true(answered(put(node, B, udp("fdf4:b::1", "fdf4:c::1", 60)), B, 1, 1, 0));
    assert_true(answered(put(node, B, udp("10.0.0.11", "10.0.0.12", 60)), B, 3, 13, 0));
    assert_true(passed(put(node, B, udp("fdf4:b::1", "fdf4:a::1", 60)), HOST));
}

NODE_TEST(answers_to_probes_go_to_the_service_and_others_to_the_host)
{
    struct bytes request, other = udp("10.0.0.10", "10.0.0.12", 60);
    struct address from = ip("10.0.0.10"), to = ip("10.0.0.12");
    request.size = icmp_write_probe(request.at, &from, &to, 1, 42);
    assert_true(passed(put(node, B, icmp("10.0.0.11", "10.0.0.10", 11, 0, 0, &request)), SERVICE));
    assert_true(passed(put(node, B, icmp("10.0.0.11", "10.0.0.10", 11, 0, 0, &other)), HOST));
    assert_true(passed(put(node, B, icmp("10.0.0.11", "10.0.0.10", 0, 0, 0, &other)), HOST));

    node->plan.exit = true;
    struct bytes not_ours = icmp("10.0.0.11", "198.51.100.1", 11, 0, 0, &request);
    assert_true(
        passed(put(node, B, wrap("fdf4:b::2", PATH("fdf4:a::d46"), 0, false, &not_ours)), HOST));
    not_ours = icmp("10.0.0.11", "10.0.0.12", 11, 0, 0, &request);
    assert_true(
        passed(put(node, B, wrap("fdf4:b::2", PATH("fdf4:a::d46"), 0, false, &not_ours)), C));

    from = ip("10.0.0.11");
    request.size = icmp_write_probe(request.at, &from, &to, 1, 42);
    struct outcome outcome = put(node, B, request);
    struct ipview view;
    struct icmp_probe_answer answer;
    assert_true(ipview_read(&view, outcome.packets[0].at, outcome.packets[0].size));
    assert_true(icmp_read_probe_answer(&view, &answer));
    assert_true(answer.kind == ICMP_KIND_EXPIRED && answer.token == 42 && !answer.wrapped);
    assert_int_equal(answer.node, 0xfdf4000a00000000);
}

NODE_TEST(the_host_hears_only_those_that_it_would_answer)
{
    const struct bytes strangers[] = {udp("fdf4:e::1", "fdf4:a::1", 100),
                                      udp("10.0.0.14", "10.0.0.10", 100)};
    const struct bytes outsider = udp("192.0.2.1", "10.0.0.10", 100);
    add_route(node, "fdf4:e::/64", NULL, B);
    add_route(node, "10.0.0.14", NULL, B);
    node->routes[node->plan.route_count - 1].for_others = true;
    node->routes[node->plan.route_count - 2].for_others = true;
    assert_int_equal(put(node, B, outsider).drops[FORWARD_FORBIDDEN], 1);
    assert_true(passed(put(node, B, udp("fdf4:e::1", "fdf4:c::1", 100)), C));

    /* An error is heard from anyone, if it is about a packet for someone who is. */
    struct bytes to_peer = udp("fdf4:a::1", "fdf4:c::1", 100),
                 to_stranger = udp("fdf4:a::1", "fdf4:e::1", 100);
    assert_true(
        passed(put(node, B, icmp("fdf4:e::2", "fdf4:a::1", 3, 0, 0, &to_peer)), FORWARD_HOST));
    assert_true(dropped(put(node, B, icmp("fdf4:e::2", "fdf4:a::1", 3, 0, 0, &to_stranger)),
                        FORWARD_FORBIDDEN));

    /* Neither a router nor a policy for everything lets another node in. */
    node->plan.routers = (bool[TUNNELS_MAX]){[B] = true};
    assert_true(passed(put(node, B, outsider), FORWARD_HOST));
    assert_int_equal(put(node, C, outsider).drops[FORWARD_FORBIDDEN], 1);
    add_policy(node, "0.0.0.0/0", "0.0.0.0/0", PATH("fdf4:d::d46"));
    add_policy(node, "::/0", "::/0", PATH("fdf4:d::d46"));
    assert_true(passed(put(node, C, outsider), FORWARD_HOST));
    for (size_t i = 0; i < COUNT_OF(strangers); i++)
        assert_int_equal(put(node, B, strangers[i]).drops[FORWARD_FORBIDDEN], 1);

    /* Nor can it wrap a packet that bears a peer's address. */
    struct bytes inner = udp("fdf4:c::1", "fdf4:a::1", 100);
    assert_int_equal(put(node, B, wrap("fdf4:e::2", PATH("fdf4:a::d46"), 0, false, &inner))
                         .drops[FORWARD_FORBIDDEN],
                     1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lookups_agree_with_a_search_of_every_route),
        WITH_NODE(the_destination_counts_before_the_source),
        WITH_NODE(a_route_that_was_not_accepted_takes_no_part_of_one_that_was),
        WITH_NODE(nor_does_it_take_what_is_steered_to_a_segment_there),
        WITH_NODE(only_relaying_changes_a_packet),
        WITH_NODE(padding_is_cut_and_short_packets_are_dropped),
        WITH_NODE(an_expired_packet_is_quoted_to_its_source),
        WITH_NODE(errors_are_not_sent_about_errors_or_later_fragments),
        WITH_NODE(a_later_ipv6_fragment_is_answered_if_it_expires_or_is_too_big),
        WITH_NODE(errors_are_limited_for_each_neighbour_and_kind),
        WITH_NODE(large_ipv4_is_refused_or_fragmented),
        WITH_NODE(the_mss_is_lowered_at_any_alignment_and_never_raised),
        WITH_NODE(link_local_and_multicast_go_no_further),
        WITH_NODE(the_host_gets_only_what_is_ours_or_announced),
        WITH_NODE(no_tunnel_may_use_our_addresses),
        WITH_NODE(an_overlay_address_follows_no_shorter_route),
        WITH_NODE(a_held_prefix_hides_a_shorter_one),
        WITH_NODE(without_relay_nothing_passes_between_tunnels),
        WITH_NODE(answers_to_probes_go_to_the_service_and_others_to_the_host),
        WITH_NODE(the_host_hears_only_those_that_it_would_answer),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
