/* Darwin's routes, against a table that takes the real messages and answers as xnu's would. */
#include "tests/unit/unit.h"

#include <errno.h>

#include "lib/os/bsd_route_plan.h"
#include "lib/os/mesh_helper.h"

enum {
    NONE,
    LOOPBACK,
    WIFI,
    CABLE,
    VPN,
    TUN
};
#define EACH(item, list)                               \
    for (struct bsd_route *item = (void *)(list).data; \
         (list).data && (uint8_t *)item < (list).data + (list).size; item++)

static struct device vpn = {.index = VPN};
static const struct devices tunnels = {&vpn, 1};
static struct bsd_route_host host;
static struct routes_desired desired;
static struct bsd_route_plan plan;

static struct subnet subnet(const char *text)
{
    struct subnet out;
    assert_true(address_parse_subnet(text, &out));
    return out;
}

static void want(struct buffer *list, const char *to)
{
    buffer_add(list, &(struct routes_prefix){.to = subnet(to)}, sizeof(struct routes_prefix));
}

static void foreign(const char *to, enum bsd_route_kind kind, unsigned index, bool scoped)
{
    struct bsd_route route = {subnet(to), kind, index, !strchr(to, '/'), .scoped = scoped};
    buffer_add(&host.found, &route, sizeof route);
}

static void join(const char *to, unsigned index)
{
    struct subnet link = subnet(to);
    buffer_add(&host.connected, &link, sizeof link);
    foreign(to, BSD_ROUTE_LINK, index, false);
}

static void drop(struct bsd_route *route)
{
    host.found.size -= sizeof *route;
    memmove(route, host.found.data + host.found.size, sizeof *route);
}

static struct bsd_route *in_place(const struct bsd_route *wanted)
{
    EACH(route, host.found)
    {
        if (!route->scoped && route->host == wanted->host &&
            address_subnet_equal(&route->to, &wanted->to))
            return route;
    }
    return NULL;
}

/* The interface that a packet leaves by, or NONE. */
static unsigned way(const char *to)
{
    const struct bsd_route *best = NULL;
    struct address address = subnet(to).address;
    EACH(route, host.found)
    {
        if (!route->scoped && address_in_subnet(&address, &route->to) &&
            (!best || route->to.prefix + route->host > best->to.prefix + best->host))
            best = route;
    }
    return best && best->kind != BSD_ROUTE_REJECT ? best->index : NONE;
}

static void make_change(const struct bsd_route_change *change)
{
    struct mesh_helper_request request = {MESH_HELPER_VERSION, MESH_HELPER_ROUTES,
                                          .change_count = 1, .changes = {*change}};
    assert_int_equal(mesh_helper_check(&request, &host.found), 0);
    struct buffer message = {0}, decoded = {0};
    bsd_route_encode(change, TUN, &message);
    assert_true(bsd_route_decode(message.data, message.size, &decoded));
    assert_int_equal(decoded.size, sizeof(struct bsd_route));
    struct bsd_route *route = (void *)decoded.data, *old = in_place(route);
    route->index = change->reject ? LOOPBACK : TUN;
    assert_int_equal(old != NULL, !change->add);
    if (old)
        drop(old);
    else
        buffer_add(&host.found, route, sizeof *route);
    buffer_free(&message);
    buffer_free(&decoded);
}

/* A second plan must find nothing to do. */
static void apply(const struct routes_desired *wanted)
{
    for (int round = 0; round < 2; round++) {
        bsd_route_plan_free(&plan);
        plan = bsd_route_plan(wanted, &host);
        assert_true(!round || !plan.changes.size);
        for (size_t at = 0; at < plan.changes.size; at += sizeof(struct bsd_route_change))
            make_change((void *)(plan.changes.data + at));
    }
}

static void crash(void)
{
    for (size_t at = host.found.size; at;) {
        struct bsd_route *route = (void *)(host.found.data + (at -= sizeof *route));
        if (route->index == TUN)
            drop(route);
    }
}

static int egress(const char *to, unsigned heard_on)
{
    struct address address = subnet(to).address;
    return bsd_route_egress(&plan.table, &address, heard_on);
}

/* A laptop on Wi-Fi, with one peer. */
static int set_up(void **state)
{
    (void)state;
    host = (struct bsd_route_host){.tun = TUN, .tunnels = &tunnels};
    desired = (struct routes_desired){.ipv6 = subnet("fdf4:a::1").address,
                                      .ipv4 = subnet("198.18.0.1").address,
                                      .overlay = subnet("fdf4::/16")};
    want(&desired.nodes, "fdf4:b::/64");
    foreign("0.0.0.0/0", BSD_ROUTE_GATEWAY, WIFI, false);
    foreign("::/0", BSD_ROUTE_GATEWAY, WIFI, false);
    foreign("127.0.0.0/8", BSD_ROUTE_LINK, LOOPBACK, false);
    join("10.1.1.0/24", WIFI);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    struct buffer *lists[] = {&host.found,      &host.connected, &desired.routed, &desired.steered,
                              &desired.refused, &desired.local,  &desired.nodes};
    for (size_t i = 0; i < sizeof lists / sizeof *lists; i++)
        buffer_free(lists[i]);
    bsd_route_plan_free(&plan);
    return 0;
}

TEST(after_a_crash_all_that_was_ours_is_unreachable_until_cleared)
{
    const char *ours[] = {"fdf4:b::1",   "fdf4:ffff::1", "198.18.0.2",   "192.0.2.0",
                          "192.0.2.255", "203.0.113.9",  "2001:db8:7::9"};
    const char *prefixes[] = {"198.18.0.2", "192.0.2.0/24", "192.0.2.128/25", "203.0.113.8/31"};
    size_t before = host.found.size;
    for (size_t i = 0; i < 4; i++)
        want(&desired.routed, prefixes[i]);
    want(&desired.refused, "198.18.0.2");
    want(&desired.refused, "198.18.0.3");
    want(&desired.steered, "2001:db8:7::/48");
    apply(&desired);
    assert_int_equal(way("198.18.0.3"), NONE);
    assert_int_equal(way("192.0.3.0"), WIFI);
    for (size_t i = 0; i < 7; i++)
        assert_int_equal(way(ours[i]), TUN);
    crash();
    for (size_t i = 0; i < 7; i++)
        assert_int_equal(way(ours[i]), NONE);
    apply(&desired);
    desired.routed.size = 2 * sizeof(struct routes_prefix); /* the /25 is a half of the /24 now */
    apply(&desired);
    assert_int_equal(way("192.0.2.255"), TUN);
    assert_int_equal(way("203.0.113.9"), WIFI);
    apply(NULL);
    assert_int_equal(host.found.size, before);
}

TEST(a_default_route_leaves_the_zero_address_the_links_and_what_we_announce)
{
    want(&desired.routed, "0.0.0.0/0");
    want(&desired.steered, "::/0");
    want(&desired.local, "172.20.0.0/16");
    want(&desired.local, "::/0");
    want(&desired.steered, "172.20.5.0/24");
    apply(&desired);
    const char *ours[] = {"1.1.1.1",     "223.255.255.255", "10.1.2.1",   "172.21.0.0",
                          "2001:db8::1", "64:ff9b::1",      "172.20.5.5", "fd00::1"};
    const char *left[] = {"0.0.0.0", "::", "224.0.0.251", "ff02::1", "10.1.1.7", "172.20.9.9"};
    for (size_t i = 0; i < 8; i++)
        assert_int_equal(way(ours[i]), TUN);
    for (size_t i = 0; i < 6; i++)
        assert_int_equal(way(left[i]), WIFI);
    assert_int_equal(way("127.0.0.1"), LOOPBACK);
}

TEST(a_subnet_is_given_back_when_the_laptop_comes_home_to_it)
{
    want(&desired.routed, "192.168.0.0/23");
    want(&desired.routed, "192.168.7.0/24");
    apply(&desired);
    struct subnet links[] = {subnet("192.168.1.9/24"), subnet("192.168.7.9/24")};
    buffer_add(&host.connected, links, sizeof links);
    apply(&desired);
    assert_null(in_place(&(struct bsd_route){.to = links[0]}));
    assert_null(in_place(&(struct bsd_route){.to = links[1]}));
    assert_int_equal(way("192.168.7.200"), WIFI);
    assert_int_equal(way("192.168.0.1"), TUN);
}

TEST(a_link_or_its_dhcp_server_cannot_take_what_is_ours)
{
    want(&desired.nodes, "198.18.0.2");
    want(&desired.routed, "192.0.2.0/24");
    join("fdf4:b::/96", WIFI);
    join("198.18.0.0/24", WIFI);
    foreign("192.0.2.0/25", BSD_ROUTE_GATEWAY, WIFI, false);
    foreign("192.0.2.200/32", BSD_ROUTE_GATEWAY, WIFI, false);
    foreign("192.0.2.240/28", BSD_ROUTE_GATEWAY, VPN, false);
    apply(&desired);
    const char *ours[] = {"fdf4:b::1", "198.18.0.2", "192.0.2.1", "192.0.2.200"};
    for (size_t i = 0; i < 4; i++)
        assert_int_equal(way(ours[i]), TUN);
    assert_int_equal(way("192.0.2.241"), VPN);
    assert_int_equal(plan.lost.address.family, 0);
    foreign("192.0.2.130", BSD_ROUTE_GATEWAY, WIFI, false);
    apply(&desired);
    assert_string_equal(address_format(&plan.lost.address).text, "192.0.2.130");
}

TEST(without_an_ipv4_address_ipv4_is_only_refused)
{
    desired.ipv4.family = 0;
    want(&desired.routed, "198.18.0.2");
    apply(&desired);
    assert_int_equal(way("198.18.0.2"), NONE);
}

TEST(our_udp_enters_no_tunnel)
{
    want(&desired.routed, "0.0.0.0/0");
    foreign("0.0.0.0/0", BSD_ROUTE_GATEWAY, CABLE, true);
    foreign("2001:db8::/32", BSD_ROUTE_LINK, VPN, false);
    apply(&desired);
    assert_int_equal(egress("10.1.1.7", 0), 0);
    assert_int_equal(egress("10.1.1.7", VPN), WIFI);
    assert_int_equal(egress("203.0.113.9", 0), WIFI);
    assert_int_equal(egress("203.0.113.9", CABLE), CABLE);
    assert_int_equal(egress("2001:db8::9", 0), WIFI);
    assert_int_equal(egress("fe80::9", CABLE), 0);
    assert_int_equal(egress("fe80::9", VPN), -1);
    in_place(&(struct bsd_route){.to = subnet("::/0")})->index = VPN;
    apply(&desired);
    assert_int_equal(egress("2001:db9::9", 0), -1);
}

static void expect_message(const char *to, bool reject, uint32_t flags, uint32_t addresses,
                           const void *body, size_t size)
{
    struct buffer message = {0};
    bsd_route_encode(&(struct bsd_route_change){subnet(to), true, reject}, 7, &message);
    struct bsd_route_header header = {(uint16_t)(92 + size), 5, 1, .flags = flags, addresses};
    assert_int_equal(message.size, 92 + size);
    assert_memory_equal(message.data, &header, 92);
    assert_memory_equal(message.data + 92, body, size);
    buffer_free(&message);
}

TEST(messages_have_darwins_layout)
{
    static const uint8_t net[48] = {16,  2, 0, 0, 192,       0, 2, [16] = 16, 2,   0,   0,
                                    127, 0, 0, 1, [32] = 16, 2, 0, 0,         255, 255, 254};
    static const uint8_t one[48] = {28, 30, [8] = 0xfd, 0xf4, [23] = 1, [28] = 20, 18, 7};
    expect_message("192.0.2.0/23", true, 0xc80b, 7, net, sizeof net);
    expect_message("fdf4::1", false, 0xc805, 3, one, sizeof one);
}

static void add_entry(struct buffer *dump, uint32_t flags, const void *body, size_t size)
{
    struct bsd_route_header header = {(uint16_t)(92 + size), 5, 4, WIFI, .flags = flags, 7};
    buffer_add(dump, &header, sizeof header);
    buffer_add(dump, body, size);
}

TEST(a_dump_has_short_masks_and_cached_hosts)
{
    static const uint8_t all[36] = {16, 2, [16] = 16, 2, 0, 0, 10, 1, 1, 1};
    static const uint8_t lan[44] = {16,   2,        0,   0,   10,  1,   1,   [16] = 20, 18,
                                    WIFI, [36] = 7, 255, 255, 255, 255, 255, 255,       255};
    static const uint8_t six[68] = {28, 30, [8] = 0x20, [28] = 28, 30, [56] = 9, [64] = 0xe0};
    struct buffer dump = {0}, out = {0};
    add_entry(&dump, 0x1010803, all, sizeof all);
    add_entry(&dump, 0x901, lan, sizeof lan);
    add_entry(&dump, 0x1020405, lan, sizeof lan);
    add_entry(&dump, 0x8803, six, sizeof six);
    assert_true(bsd_route_decode(dump.data, dump.size, &out));
    const struct bsd_route *routes = (void *)out.data;
    const char *prefixes[] = {"0.0.0.0/0", "10.1.1.0/24", "2000::/3"};
    assert_int_equal(out.size, 3 * sizeof *routes);
    for (size_t i = 0; i < 3; i++) {
        assert_string_equal(address_format_subnet(&routes[i].to).text, prefixes[i]);
        assert_int_equal(routes[i].kind, i == 1 ? BSD_ROUTE_LINK : BSD_ROUTE_GATEWAY);
        assert_int_equal(routes[i].scoped, i == 0);
    }
    assert_false(bsd_route_decode(dump.data, dump.size - 1, &out));
    buffer_free(&dump);
    buffer_free(&out);
}

static int check_change(const char *to, bool add)
{
    return mesh_helper_check(&(struct mesh_helper_request){MESH_HELPER_VERSION, MESH_HELPER_ROUTES,
                                                           .change_count = 1,
                                                           .changes = {{subnet(to), add, true}}},
                             &host.found);
}

TEST(the_helper_does_only_what_a_mesh_needs)
{
    assert_int_equal(check_change("10.1.1.0/24", false), EPERM);
    assert_int_equal(check_change("10.1.1.9/24", false), EINVAL);
    assert_int_equal(check_change("0.0.0.0/1", true), EINVAL);
    const struct mesh_helper_request good = {MESH_HELPER_VERSION, MESH_HELPER_ADDRESSES,
                                             .mtu = 1400, desired.ipv6, desired.ipv4};
    struct mesh_helper_request bad[] = {good, good, good, good, good, good};
    bad[0].version++;
    bad[1].ipv4 = subnet("8.8.8.8").address;
    bad[2].ipv6 = subnet("2001:db8::1").address;
    bad[3].mtu = 68;
    bad[4].change_count = MESH_HELPER_CHANGES + 1;
    bad[5].action = 99;
    assert_int_equal(mesh_helper_check(&good, &host.found), 0);
    for (size_t i = 0; i < 6; i++)
        assert_int_equal(mesh_helper_check(&bad[i], &host.found), i ? EINVAL : EPROTONOSUPPORT);
}

TEST(deleting_a_host_route_cannot_take_a_subnets_with_that_address)
{
    struct bsd_route_change change = {subnet("10.1.1.0/32"), .add = false};
    struct mesh_helper_request request = {MESH_HELPER_VERSION, MESH_HELPER_ROUTES,
                                          .change_count = 1, .changes = {change, change}};
    assert_int_equal(mesh_helper_check(&request, &host.found), EPERM);
    make_change(&(struct bsd_route_change){change.to, .add = true});
    assert_int_equal(mesh_helper_check(&request, &host.found), 0);
    request.change_count = 2;
    assert_int_equal(mesh_helper_check(&request, &host.found), EPERM);
}

int main(void)
{
#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        CASE(after_a_crash_all_that_was_ours_is_unreachable_until_cleared),
        CASE(a_default_route_leaves_the_zero_address_the_links_and_what_we_announce),
        CASE(a_subnet_is_given_back_when_the_laptop_comes_home_to_it),
        CASE(a_link_or_its_dhcp_server_cannot_take_what_is_ours),
        CASE(without_an_ipv4_address_ipv4_is_only_refused),
        CASE(our_udp_enters_no_tunnel),
        CASE(messages_have_darwins_layout),
        CASE(a_dump_has_short_masks_and_cached_hosts),
        CASE(the_helper_does_only_what_a_mesh_needs),
        CASE(deleting_a_host_route_cannot_take_a_subnets_with_that_address),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
