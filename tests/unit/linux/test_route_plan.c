#include "tests/unit/unit.h"

#include "lib/base/arena.h"
#include "lib/os/linux/route_plan.h"

static struct subnet subnet(const char *text)
{
    struct subnet out;
    assert_true(address_parse_subnet(text, &out));
    return out;
}

static void want(struct buffer *list, const char *to, const char *from)
{
    struct routes_prefix prefix = {subnet(to), subnet(from)};
    buffer_add(list, &prefix, sizeof prefix);
}

#define OVERLAY "13000 fdf4::/16 tun; 13000 fdf4::/16 unreachable; "
#define TUN 9
#define VPN 4

/* Frees `desired`. The caller frees the result. */
static struct route_tables plan(struct routes_desired *desired, const struct route *main,
                                size_t count, uint32_t first_foreign)
{
    struct route_tables found = {.first_foreign = first_foreign}, out = {0};
    buffer_add(&found.main, main, count * sizeof *main);
    desired->interface = "fourwire0";
    desired->overlay = subnet("fdf4::/16");
    route_plan(desired, TUN, &(struct devices){&(struct device){.index = VPN}, 1}, &found, &out);
    route_tables_free(&found);
    buffer_free(&desired->routed);
    buffer_free(&desired->steered);
    buffer_free(&desired->refused);
    buffer_free(&desired->local);
    buffer_free(&desired->nodes);
    return out;
}

static void expect_on(struct routes_desired *desired, const struct route *main, size_t count,
                      const char *routes, size_t steering_rules)
{
    static const char *const actions[] = {"tun", "throw", "unreachable"};
    struct route_tables out = plan(desired, main, count, UINT32_MAX);
    struct arena arena = {0};
    const char *text = "";
    for (size_t at = 0; at < out.routes.size; at += sizeof(struct route)) {
        const struct route *route = (void *)(out.routes.data + at);
        text = arena_format(
            &arena, "%s%u %s %s; ", text, route->table, address_format_subnet(&route->to).text,
            route->gateway.family ? address_format(&route->gateway).text : actions[route->action]);
    }
    assert_string_equal(text, routes);
    for (size_t at = 0; at < out.rules.size; at += sizeof(struct rule))
        steering_rules -= ((struct rule *)(out.rules.data + at))->target == 13001;
    assert_int_equal(steering_rules, 0);
    arena_free(&arena);
    route_tables_free(&out);
}

/* On a host whose connected routes are a LAN and a point-to-point default. */
static void expect(struct routes_desired *desired, const char *routes, size_t steering_rules)
{
    struct route main[] = {{.to = subnet("192.168.1.0/24"), .index = 2},
                           {.to = subnet("0.0.0.0/0"), .index = 3}};
    expect_on(desired, main, 2, routes, steering_rules);
}

TEST(a_plain_mesh_has_one_route)
{
    expect(&(struct routes_desired){0}, OVERLAY, 0);
}

TEST(connected_routes_win_over_longer_and_shorter_ones)
{
    struct routes_desired desired = {0};
    want(&desired.routed, "192.168.1.128/25", "0.0.0.0/0");
    want(&desired.routed, "192.168.1.0/24", "0.0.0.0/0");
    want(&desired.routed, "0.0.0.0/0", "0.0.0.0/0");
    want(&desired.local, "10.7.0.0/16", "0.0.0.0/0");
    expect(&desired,
           OVERLAY "13000 0.0.0.0/0 tun; 13000 0.0.0.0/0 unreachable; 13000 224.0.0.0/3 throw; "
                   "13000 192.168.1.0/24 throw; 13000 10.7.0.0/16 throw; ",
           0);
}

TEST(a_policy_holds_inside_an_announced_prefix)
{
    struct routes_desired desired = {0};
    want(&desired.steered, "10.1.0.0/16", "0.0.0.0/0");
    want(&desired.local, "10.0.0.0/8", "0.0.0.0/0");
    expect(&desired,
           OVERLAY "13001 0.0.0.0/0 tun; 13001 0.0.0.0/0 unreachable; "
                   "13001 10.1.0.0/16 tun; 13001 10.1.0.0/16 unreachable; 13001 224.0.0.0/3 throw; "
                   "13001 192.168.1.0/24 throw; 13001 10.0.0.0/8 throw; ",
           1);
}

TEST(steered_traffic_has_no_other_way_out)
{
    struct routes_desired desired = {0};
    want(&desired.steered, "2001:db8:7::/48", "::/0");
    expect(&desired, OVERLAY "13001 ::/0 tun; 13001 ::/0 unreachable; ", 1);
}

TEST(a_link_cannot_take_a_nodes_prefix)
{
    struct route main[] = {{.to = subnet("fdf4::/17"), .index = 2},
                           {.to = subnet("fdf4:b::/64"), .index = 2},
                           {.to = subnet("fdf4:b::1/128"), .index = 2},
                           {.to = subnet("fdf4:7::/64"), .index = 2}};
    struct routes_desired desired = {0};
    want(&desired.nodes, "fdf4:b::/64", "::/0");
    expect_on(&desired, main, 4, OVERLAY "13000 fdf4:7::/64 throw; ", 0);
}

TEST(a_vpn_in_the_main_table_gets_neither_our_routes_nor_our_udp)
{
    struct route main[] = {
        {.to = subnet("0.0.0.0/0"), .index = 2, .gateway = subnet("10.1.1.1").address},
        {.to = subnet("10.0.0.0/8"), .index = VPN},
        {.to = subnet("10.1.1.0/24"), .index = 2},
        {.to = subnet("2000::/3"), .index = VPN}};
    struct routes_desired desired = {0};
    want(&desired.refused, "10.9.0.2/32", "0.0.0.0/0");
    expect_on(
        &desired, main, 4,
        OVERLAY
        "13000 10.9.0.2/32 unreachable; 13002 10.1.1.0/24 throw; "
        "13002 10.0.0.0/8 10.1.1.1; 13002 10.0.0.0/8 unreachable; 13002 2000::/3 unreachable; ",
        0);
}

TEST(our_rules_come_before_any_that_takes_all_traffic)
{
    static const uint32_t priorities[] = {32766, 5270, 5208, 5188, 220, 10};
    for (size_t i = 0; i < sizeof priorities / sizeof *priorities; i++) {
        struct route_tables out =
            plan(&(struct routes_desired){0}, &(struct route){0}, 1, priorities[i]);
        for (size_t at = 0; at < out.rules.size; at += sizeof(struct rule))
            assert_in_range(((struct rule *)(out.rules.data + at))->priority, 1, priorities[i] - 1);
        assert_true(out.rules.size);
        route_tables_free(&out);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_plain_mesh_has_one_route),
        cmocka_unit_test(a_policy_holds_inside_an_announced_prefix),
        cmocka_unit_test(connected_routes_win_over_longer_and_shorter_ones),
        cmocka_unit_test(steered_traffic_has_no_other_way_out),
        cmocka_unit_test(a_link_cannot_take_a_nodes_prefix),
        cmocka_unit_test(a_vpn_in_the_main_table_gets_neither_our_routes_nor_our_udp),
        cmocka_unit_test(our_rules_come_before_any_that_takes_all_traffic),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
