#include "tests/unit/unit.h"

#include "lib/base/arena.h"
#include "services/mesh/layout.h"

static struct subnet subnet(const char *text)
{
    struct subnet out;
    assert_true(address_parse_subnet(text, &out));
    return out;
}

static void want(struct buffer *list, const char *to, const char *from)
{
    struct meshconfig_prefix prefix = {subnet(to), subnet(from)};
    buffer_add(list, &prefix, sizeof prefix);
}

/* Frees the wish, on a host whose connected routes are a LAN and a point-to-point default. */
static void expect(struct layout_wish *wish, const char *routes, size_t steering_rules)
{
    static const char *const actions[] = {"tun", "throw", "unreachable"};
    struct routes_route connected[] = {{.to = subnet("192.168.1.0/24"), .index = 2},
                                       {.to = subnet("0.0.0.0/0"), .index = 3}};
    struct routes_state state = {0};
    struct arena arena = {0};
    const char *text = "";
    layout_plan(wish, &(struct layout_tun){"fourwire0", 9, 13000},
                &(struct buffer){(uint8_t *)connected, .size = sizeof connected}, &state);
    for (size_t at = 0; at < state.routes.size; at += sizeof(struct routes_route)) {
        const struct routes_route *route = (void *)(state.routes.data + at);
        text = arena_format(&arena, "%s%u %s %s; ", text, route->table,
                            address_format_subnet(&route->to).text, actions[route->action]);
    }
    assert_string_equal(text, routes);
    for (size_t at = 0; at < state.rules.size; at += sizeof(struct routes_rule))
        steering_rules -= ((struct routes_rule *)(state.rules.data + at))->table == 13001;
    assert_int_equal(steering_rules, 0);
    arena_free(&arena);
    buffer_free(&state.routes);
    buffer_free(&state.rules);
    layout_wish_free(wish);
}

TEST(a_plain_mesh_has_one_route)
{
    expect(&(struct layout_wish){0}, "13000 fdf4::/16 tun; ", 0);
}

TEST(connected_routes_win_over_longer_and_shorter_ones)
{
    struct layout_wish wish = {0};
    want(&wish.routed, "192.168.1.128/25", "0.0.0.0/0");
    want(&wish.routed, "192.168.1.0/24", "0.0.0.0/0");
    want(&wish.routed, "0.0.0.0/0", "0.0.0.0/0");
    want(&wish.local, "10.7.0.0/16", "0.0.0.0/0");
    expect(&wish,
           "13000 fdf4::/16 tun; 13000 0.0.0.0/0 tun; 13000 224.0.0.0/3 throw; "
           "13000 192.168.1.0/24 throw; 13000 10.7.0.0/16 throw; ",
           0);
}

TEST(a_policy_holds_inside_an_announced_prefix)
{
    struct layout_wish wish = {0};
    want(&wish.steered, "10.1.0.0/16", "0.0.0.0/0");
    want(&wish.local, "10.0.0.0/8", "0.0.0.0/0");
    expect(&wish,
           "13000 fdf4::/16 tun; 13001 0.0.0.0/0 tun; 13001 0.0.0.0/0 unreachable; "
           "13001 10.1.0.0/16 tun; 13001 10.1.0.0/16 unreachable; 13001 224.0.0.0/3 throw; "
           "13001 192.168.1.0/24 throw; 13001 10.0.0.0/8 throw; ",
           1);
}

TEST(steered_traffic_has_no_other_way_out)
{
    struct layout_wish wish = {0};
    want(&wish.steered, "2001:db8:7::/48", "::/0");
    expect(&wish, "13000 fdf4::/16 tun; 13001 ::/0 tun; 13001 ::/0 unreachable; ", 1);
}

TEST(a_link_cannot_take_a_nodes_prefix)
{
    struct routes_route connected[] = {{.to = subnet("fdf4::/17"), .index = 2},
                                       {.to = subnet("fdf4:b::/64"), .index = 2},
                                       {.to = subnet("fdf4:b::1/128"), .index = 2},
                                       {.to = subnet("fdf4:7::/64"), .index = 2}};
    struct layout_wish wish = {0};
    struct routes_state out = {0};
    want(&wish.nodes, "fdf4:b::/64", "::/0");
    layout_plan(&wish, &(struct layout_tun){"fourwire0", 9, 13000},
                &(struct buffer){(uint8_t *)connected, .size = sizeof connected}, &out);
    const struct routes_route *routes = (void *)out.routes.data;
    assert_int_equal(out.routes.size, 2 * sizeof *routes);
    assert_string_equal(address_format_subnet(&routes[1].to).text, "fdf4:7::/64");
    buffer_free(&out.routes);
    buffer_free(&out.rules);
    layout_wish_free(&wish);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_plain_mesh_has_one_route),
        cmocka_unit_test(a_policy_holds_inside_an_announced_prefix),
        cmocka_unit_test(connected_routes_win_over_longer_and_shorter_ones),
        cmocka_unit_test(steered_traffic_has_no_other_way_out),
        cmocka_unit_test(a_link_cannot_take_a_nodes_prefix),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
