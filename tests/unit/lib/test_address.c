#include <netinet/in.h>

#include "lib/base/address.h"
#include "lib/base/memory.h"
#include "tests/unit/unit.h"

static struct address parsed(const char *text)
{
    struct address address;
    assert_true(address_parse(text, &address));
    return address;
}

TEST(each_range_ends_where_it_should)
{
    /* private, tailnet, link-local, loopback */
    static const char *const rows[][2] = {
        {"9.255.255.255", "----"},
        {"10.0.0.0", "p---"},
        {"172.15.255.255", "----"},
        {"172.16.0.0", "p---"},
        {"172.31.255.255", "p---"},
        {"172.32.0.0", "----"},
        {"192.168.9.9", "p---"},
        {"192.169.0.0", "----"},
        {"100.63.255.255", "----"},
        {"100.64.0.0", "pt--"},
        {"100.127.255.255", "pt--"},
        {"100.128.0.0", "----"},
        {"169.254.0.1", "p-l-"},
        {"127.9.9.9", "p--o"},
        {"::ffff:100.64.0.1", "pt--"},
        {"::ffff:192.0.2.1", "----"},
        {"::1", "p--o"},
        {"::", "----"},
        {"febf::1", "p-l-"},
        {"fec0::1", "----"},
        {"fc00::1", "p---"},
        {"fd7a:115c:a1e0::1", "pt--"},
        {"fd7a:115c:a1e1::1", "p---"},
        {"a00::1", "----"},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct address a = parsed(rows[i][0]);
        char got[] = {address_is_private(&a) ? 'p' : '-', address_is_tailnet(&a) ? 't' : '-',
                      address_is_link_local(&a) ? 'l' : '-', address_is_loopback(&a) ? 'o' : '-',
                      0};
        if (strcmp(got, rows[i][1]) != 0)
            fail_msg("%s is %s, not %s", rows[i][0], got, rows[i][1]);
    }
}

TEST(bad_text_is_refused)
{
    static const char *const bad[] = {
        "",          "10.1",        "10.0.0.256", " 10.0.0.1", "fe80::1%eth0", "nas",
        "10.0.0.0/", "10.0.0.0/33", "::/129",     "::/-1",     "::/1/1",       "/8"};
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        assert_false(address_parse(bad[i], &(struct address){0}));
        assert_false(address_parse_subnet(bad[i], &(struct subnet){0}));
    }
}

TEST(a_subnet_holds_what_differs_only_after_its_prefix)
{
    struct subnet subnet;
    assert_true(address_parse_subnet("2001:db8::5", &subnet));
    assert_int_equal(subnet.prefix, 128);
    for (subnet.prefix = 0; subnet.prefix <= 128; subnet.prefix++) {
        for (unsigned bit = 0; bit < 128; bit++) {
            struct address other = subnet.address;
            other.bytes[bit / 8] ^= 0x80 >> bit % 8;
            assert_int_equal(address_in_subnet(&other, &subnet), bit >= subnet.prefix);
        }
    }
}

TEST(a_socket_address_has_a_scope_only_when_link_local)
{
    static const char *const rows[] = {"fe80::1", "fd00::1", "169.254.0.1"};
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct address address = parsed(rows[i]), back;
        struct sockaddr_storage socket;
        struct sockaddr_in6 ipv6;
        uint16_t port;
        address_to_socket(&address, 5201, 7, &socket);
        memcpy(&ipv6, &socket, sizeof ipv6);
        assert_int_equal(ipv6.sin6_scope_id, i == 0 ? 7 : 0);
        assert_true(address_from_socket((struct sockaddr *)&socket, &back, &port));
        assert_true(address_equal(&address, &back) && port == 5201);
        assert_string_equal(address_format(&back).text, rows[i]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_range_ends_where_it_should),
        cmocka_unit_test(bad_text_is_refused),
        cmocka_unit_test(a_subnet_holds_what_differs_only_after_its_prefix),
        cmocka_unit_test(a_socket_address_has_a_scope_only_when_link_local),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
