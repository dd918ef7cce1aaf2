#include "tests/unit/unit.h"

#include "lib/base/arena.h"
#include "services/mesh/selectors.h"

struct seen {
    struct arena arena;
    const char *text;
    size_t count;
};

static void note(void *context, const struct subnet *subnet)
{
    struct seen *seen = context;
    seen->text =
        arena_format(&seen->arena, "%s%s ", seen->text, address_format_subnet(subnet).text);
    seen->count++;
}

static struct tunnel_selector range(const char *first, const char *last)
{
    struct tunnel_selector selector = {.last_port = UINT16_MAX};
    assert_true(address_parse(first, &selector.first) && address_parse(last, &selector.last));
    return selector;
}

static size_t expect(const char *first, const char *last, const char *subnets)
{
    struct seen seen = {.text = ""};
    struct tunnel_selector selector = range(first, last);
    selectors_each_subnet(&selector, note, &seen);
    if (subnets)
        assert_string_equal(seen.text, subnets);
    arena_free(&seen.arena);
    return seen.count;
}

TEST(a_range_becomes_the_fewest_subnets)
{
    expect("10.0.0.0", "10.0.0.255", "10.0.0.0/24 ");
    expect("10.0.0.1", "10.0.0.6", "10.0.0.1/32 10.0.0.2/31 10.0.0.4/31 10.0.0.6/32 ");
    expect("0.0.0.0", "255.255.255.255", "0.0.0.0/0 ");
    expect("10.0.0.9", "10.0.0.1", "");
    assert_int_equal(expect("::1", "ffff:ffff:ffff:ffff:ffff:ffff:ffff:fffe", NULL), 254);
}

TEST(a_port_or_a_protocol_narrows_too)
{
    struct tunnel_selectors selectors = {{range("0.0.0.0", "255.255.255.255")}, 1};
    assert_true(selectors_take_all(&selectors, AF_INET));
    assert_false(selectors_take_all(&selectors, AF_INET6));
    selectors.items[0].protocol = 6;
    assert_false(selectors_take_all(&selectors, AF_INET));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_range_becomes_the_fewest_subnets),
        cmocka_unit_test(a_port_or_a_protocol_narrows_too),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
