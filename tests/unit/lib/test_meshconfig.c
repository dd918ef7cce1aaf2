#include "lib/base/memory.h"
#include "lib/config/config.h"
#include "tests/unit/unit.h"

static const struct home home = {.config = "/n/f.conf", .data = "/n/none", .inbox = "/n/inbox"};
static struct arena arena;
static struct error error;
static struct config *config;

static const struct meshconfig *parse(const char *text)
{
    config_release(config);
    config = config_parse(&home, text, strlen(text), &error);
    if (!config)
        fail_msg("%s", error.text);
    return &config->mesh;
}

static void assert_refused(const char *text, unsigned line, const char *cause)
{
    assert_null(config_parse(&home, text, strlen(text), &error));
    assert_int_equal(error.fault, FAULT_USAGE);
    assert_contains(error.text, arena_format(&arena, "/n/f.conf, line %u: ", line));
    assert_contains(error.text, cause);
}

static const char *show(const struct subnet *to, const struct subnet *from)
{
    return arena_format(&arena, "%s/%u<%s/%u", address_format(&to->address).text, to->prefix,
                        address_format(&from->address).text, from->prefix);
}

static const char *show_all(const struct meshconfig_prefixes *list)
{
    const char *text = "";
    for (size_t i = 0; i < list->count; i++)
        text = arena_format(&arena, "%s%s ", text, show(&list->items[i].to, &list->items[i].from));
    return text;
}

TEST(the_mesh_is_off_and_would_only_relay)
{
    const struct meshconfig *mesh = parse("");
    assert_false(mesh->enabled || mesh->exit || mesh->nat || mesh->accept_routes);
    assert_true(mesh->relay);
    assert_int_equal(mesh->port, 13000);
    assert_string_equal(mesh->interface, "fourwire0");
    assert_null(mesh->endpoint.host);
    assert_int_equal(mesh->rekey_child, 3600);
    assert_int_equal(mesh->rekey_ike, 4 * 3600);
}

TEST(every_key_is_read_and_a_later_section_wins)
{
    const struct meshconfig *mesh =
        parse("[Mesh]\nEnabled = On ; yes\nport = 500\nrelay = no\nexit = 1\nnat = TRUE\n"
              "accept_routes = yes\naddress = 10.9.0.1/24\ninterface = m0\nrekey_child = 5m\n"
              "rekey_ike = 1h\n"
              "[router edge]\npublic_key = /a\nlocal_id = a.example\nendpoint = 192.0.2.2\n"
              "[policy video]\nto = 2001:db8:7::/48\nvia = x\nexit = d\n"
              "[router EDGE]\npublic_key = /b\nremote_id = C=CH, CN=edge\nroutes = 10.1.0.0/16\n"
              "[policy Video]\nvia = b, c b,2001:db8::e\n");
    assert_true(mesh->enabled && !mesh->relay && mesh->exit && mesh->nat && mesh->accept_routes);
    assert_int_equal(mesh->port, 500);
    assert_string_equal(address_format(&mesh->ipv4).text, "10.9.0.1");
    assert_string_equal(mesh->interface, "m0");
    assert_int_equal(mesh->rekey_child + mesh->rekey_ike, 300 + 3600);
    assert_int_equal(mesh->router_count + mesh->policy_count, 2);
    assert_string_equal(mesh->routers->public_key, "/b");
    assert_string_equal(mesh->routers->local_id, "a.example");
    assert_string_equal(mesh->routers->remote_id, "C=CH, CN=edge");
    assert_int_equal(mesh->routers->endpoint.port, 4500);
    assert_string_equal(show_all(&mesh->routers->routes), "10.1.0.0/16<0.0.0.0/0 ");
    assert_int_equal(mesh->policies->via_count, 4);
    assert_string_equal(mesh->policies->via[2], "b");
    assert_string_equal(mesh->policies->via[3], "2001:db8::e");
    assert_int_equal(mesh->policies->via_line, 25);
    assert_int_equal(mesh->policies->exit_line, 19);
}

TEST(an_endpoint_without_a_port_has_the_meshs)
{
    static const char *const rows[][2] = {
        {"home.example.net:7", "home.example.net 7"},
        {"Home.example.net.", "Home.example.net. 500"},
        {"192.0.2.1", "192.0.2.1 500"},
        {"\"192.0.2.1:7\"", "192.0.2.1 7"},
        {"[2001:db8::1]:7 ; outside", "2001:db8::1 7"},
        {"[2001:db8::1]", "2001:db8::1 500"},
        {"2001:db8::1:7", "2001:db8::1:7 500"},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        const struct meshconfig_endpoint *at =
            &parse(arena_format(&arena, "[mesh]\nendpoint = %s\nport = 500", rows[i][0]))->endpoint;
        assert_string_equal(arena_format(&arena, "%s %u", at->host, at->port), rows[i][1]);
    }
    assert_null(parse("[mesh]\nendpoint = a\nendpoint =")->endpoint.host);
}

TEST(prefixes_are_listed_as_people_write_them)
{
    static const char *const rows[][2] = {
        {"192.0.2.0/24", "192.0.2.0/24<0.0.0.0/0 "},
        {"192.0.2.7 2001:DB8::/32,, 192.0.2.7/32,", "192.0.2.7/32<0.0.0.0/0 2001:db8::/32<::/0 "},
        {"::/0 FROM 2001:db8::/48, 10.0.0.0/8", "::/0<2001:db8::/48 10.0.0.0/8<0.0.0.0/0 "},
        {"default", "0.0.0.0/0<0.0.0.0/0 ::/0<::/0 "},
        {"default from 10.0.0.0/8", "0.0.0.0/0<10.0.0.0/8 "},
        {"", ""},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        const char *text = arena_format(&arena, "[mesh]\nannounce = %s\nexit = yes", rows[i][0]);
        assert_string_equal(show_all(&parse(text)->announce), rows[i][1]);
    }
}

TEST(a_policy_takes_its_family_from_the_end_that_has_one)
{
    static const char *const rows[][2] = {
        {"to = 10.0.0.0/8", "10.0.0.0/8<0.0.0.0/0"},
        {"from = ::/0\nto = 10.0.0.0/8", "10.0.0.0/8<0.0.0.0/0"},
        {"from = ::/0\nto = 0.0.0.0/0", "0.0.0.0/0<0.0.0.0/0"},
        {"from = 2001:db8::/32", "::/0<2001:db8::/32"},
        {"from = 0.0.0.0/0", "0.0.0.0/0<0.0.0.0/0"},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        const struct meshconfig_policy *policy =
            parse(arena_format(&arena, "[policy p]\nexit = d\n%s", rows[i][0]))->policies;
        assert_string_equal(show(&policy->to, &policy->from), rows[i][1]);
    }
}

TEST(a_mistake_is_named_with_its_line)
{
    static const char *const rows[][2] = {
        {"[mesh]\nenable = true", "did you mean 'enabled'"},
        {"[mesh]\nenabled = maybe", "yes or no"},
        {"[mesh]\nport = 0", "1 to 65535"},
        {"[mesh]\nendpoint = a.example:65536", "HOST:PORT"},
        {"[mesh]\nendpoint = udp://a.example", "HOST:PORT"},
        {"[mesh]\nendpoint = 192.0.2.256", "HOST:PORT"},
        {"[mesh]\nendpoint = :13000", "HOST:PORT"},
        {"[mesh]\nendpoint = [::1", "HOST:PORT"},
        {"[mesh]\nendpoint = [fdf4::1]:7", "inside the mesh"},
        {"[mesh]\naddress = 100.64.0.1", "10.0.0.0/8"},
        {"[mesh]\naddress = fd00::1", "follows from the key"},
        {"[mesh]\ninterface = a/b", "an interface name"},
        {"[mesh]\ninterface = sixteen-letters0", "1 to 15"},
        {"[mesh]\nrekey_ike = 0", "at least a second"},
        {"[mesh]\nnat = yes\nrelay = no", "exit = true"},
        {"[mesh]\nannounce = ::/0\nrelay = no", "exit = true"},
        {"[mesh]\nannounce = 192.0.2.1/24", "write 192.0.2.0/24"},
        {"[mesh]\nannounce = 192.0.2.0/33", "expected a prefix"},
        {"[mesh]\nannounce = 10.0.0.0/8 from", "expected a prefix"},
        {"[mesh]\nannounce = 10.0.0.0/8 from fd00::/8", "not both IPv4"},
        {"[mesh]\nannounce = fdf4:1::/32", "own addresses"},
        {"[mesh]\nannounce = fe80::/64", "its own link"},
        {"\n[router]", "[router NAME]"},
        {"\n[polcy p]", "did you mean [policy p]"},
        {"\n[router a b]", "cannot be a name"},
        {"\n[router edge]\nlocal_id = a", "has no key"},
        {"[router edge]\npublic_key = edge.pem", "starts with /"},
        {"\n[policy p]\nexit = d", "matches nothing"},
        {"\n[policy p]\nto = ::/0\nvia = b", "has no exit"},
        {"\n[policy p]\nfrom = 10.0.0.0/8\nto = fd00::/8\nexit = d", "not both IPv4"},
        {"[policy p]\nvia = b -> c", "not '->'"},
        {"[policy p]\nexit = 192.0.2.1", "a SID"},
        {"[policy p]\nexit = c, d", "a node's name"},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        assert_refused(rows[i][0], 2, rows[i][1]);
}

static const char *repeat(const char *head, const char *before, const char *after, int count)
{
    for (int i = 0; i < count; i++)
        head = arena_format(&arena, "%s%s%x%s", head, before, i + 1, after);
    return head;
}

TEST(each_limit_is_reached_and_not_passed)
{
    static const struct {
        const char *head, *before, *after;
        int limit;
        unsigned line;
    } rows[] = {
        {"", "[router r", "]\npublic_key = /k\n", LIMIT_ROUTERS, 2 * LIMIT_ROUTERS + 1},
        {"", "[policy p", "]\nto = ::/0\nexit = d\n", LIMIT_POLICIES, 3 * LIMIT_POLICIES + 1},
        {"[policy p]\nto = ::/0\nexit = d\nvia =", " n", ",", LIMIT_WAYPOINTS, 4},
        {"[mesh]\nannounce =", " fd00:", "::/32", LIMIT_ANNOUNCED, 2},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        parse(repeat(rows[i].head, rows[i].before, rows[i].after, rows[i].limit));
        assert_refused(repeat(rows[i].head, rows[i].before, rows[i].after, rows[i].limit + 1),
                       rows[i].line, "over the limit");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_mesh_is_off_and_would_only_relay),
        cmocka_unit_test(every_key_is_read_and_a_later_section_wins),
        cmocka_unit_test(an_endpoint_without_a_port_has_the_meshs),
        cmocka_unit_test(prefixes_are_listed_as_people_write_them),
        cmocka_unit_test(a_policy_takes_its_family_from_the_end_that_has_one),
        cmocka_unit_test(a_mistake_is_named_with_its_line),
        cmocka_unit_test(each_limit_is_reached_and_not_passed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
