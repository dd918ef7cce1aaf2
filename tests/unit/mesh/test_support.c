#include "tests/unit/unit.h"

#include "lib/config/config.h"
#include "services/mesh/support.h"

#define ROUTER "[router edge]\npublic_key = /k.pem\n"
#define POLICY "[policy p]\nexit = nas\n"
#define ADDRESS "[mesh]\naddress = 198.18.0.1\n"

static const struct routes_limits macos = {"macOS", true, true, true, true};

/* `refusal` is NULL if macOS takes it. Linux takes them all. */
static void expect(const char *text, const char *refusal)
{
    static const struct home home = {.config = "/n/f.conf", .data = "/n/none", .inbox = "/n/inbox"};
    struct error error = {0};
    struct config *config = config_parse(&home, text, strlen(text), &error);
    assert_non_null(config);
    assert_true(support_check(&config->mesh, &(struct routes_limits){.system = "Linux"}, &error));
    assert_int_equal(support_check(&config->mesh, &macos, &error), !refusal);
    if (refusal) {
        assert_int_equal(error.fault, FAULT_USAGE);
        assert_contains(error.text, refusal);
        assert_contains(error.text, "macOS");
    }
    config_release(config);
}

TEST(macos_takes_every_other_key)
{
    expect("", NULL);
    expect("[mesh]\nannounce = 2001:db8::/48\n" POLICY "to = ::/0\n", NULL);
    expect(ADDRESS
           "enabled = true\nport = 500\nendpoint = a.example:1\nrelay = false\n"
           "exit = true\nnat = false\nannounce = default, 10.0.0.0/8 from 192.0.2.0/24\n"
           "accept_routes = true\ninterface = utun0\nrekey_child = 1m\nrekey_ike = 1h\n" ROUTER
           "endpoint = b.example\nlocal_id = a\nremote_id = b\nroutes = default\n" POLICY
           "via = a, b\nto = 192.0.2.0/24\nfrom = 0.0.0.0/0\n",
           NULL);
}

TEST(macos_refuses_by_name_what_it_cannot_do)
{
    expect(ADDRESS "exit = true\nnat = true\n", "line 4: `nat`");
    expect("[mesh]\ninterface = fourwire0\n", "line 2: `interface`");
    expect("[mesh]\ninterface = utun\n", "`interface`");
    expect("[mesh]\ninterface = utun07\n", "`interface`");
    expect("[mesh]\ninterface = utun4294967296\n", "`interface`");
    expect(POLICY "from = 2001:db8::/48\n", "line 1: policy p: `from`");
    expect(ADDRESS ROUTER "routes = 10.0.0.0/8 from 192.0.2.0/24\n", "line 3: router edge: `from`");
}

TEST(macos_routes_ipv4_only_with_an_address)
{
    expect("[mesh]\nexit = true\n", "`exit` needs an `address`");
    expect("[mesh]\naccept_routes = true\n", "`accept_routes` needs an `address`");
    expect("[mesh]\nannounce = 2001:db8::/48, 10.0.0.0/8\n", "`announce` needs an `address`");
    expect(ROUTER "routes = 10.0.0.0/8\n", "`routes` needs an `address`");
    expect(POLICY "to = 10.0.0.0/8\n", "`to` needs an `address`");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(macos_takes_every_other_key),
        cmocka_unit_test(macos_refuses_by_name_what_it_cannot_do),
        cmocka_unit_test(macos_routes_ipv4_only_with_an_address),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
