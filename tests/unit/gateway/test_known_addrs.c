#include "tests/unit/unit.h"

#include "services/gateway/known_addrs.h"

static bool includes(struct known_addrs *known, const struct msg_view *view, const char *text)
{
    struct address address;
    assert_true(address_parse(text, &address));
    return known_addrs_include(known, view, &address);
}

TEST(advertised_addresses_follow_the_view)
{
    struct known_addrs known = {0};
    struct msg_view view = {0};
    assert_false(includes(&known, &view, "10.0.0.9"));

    struct msg_endpoint endpoints[] = {
        {.address = "fe80::1"}, {.address = "10.0.0.9"}, {.address = "?"}, {.address = "10.0.0.2"}};
    struct msg_peer peers[] = {{.endpoints = {endpoints, 3}}, {.endpoints = {endpoints + 3, 1}}};
    view = (struct msg_view){.peers = {peers, 2}, .serial = 1};
    assert_true(includes(&known, &view, "fe80::1"));
    assert_true(includes(&known, &view, "10.0.0.9"));
    assert_true(includes(&known, &view, "10.0.0.2"));
    assert_false(includes(&known, &view, "a00:2::"));

    view = (struct msg_view){.peers = {peers, 1}, .serial = 2};
    assert_false(includes(&known, &view, "10.0.0.2"));
    known_addrs_free(&known);
}

TEST(only_the_latest_callers_are_remembered_and_each_once)
{
    struct known_addrs known = {0};
    const struct msg_view view = {0};
    for (unsigned n = 0; n <= KNOWN_ADDRS_REMEMBERED; n++) {
        struct address address = {AF_INET, {10, 0, (uint8_t)(n >> 8), (uint8_t)n}};
        known_addrs_remember(&known, &address);
        known_addrs_remember(&known, &address);
    }
    assert_false(includes(&known, &view, "10.0.0.0"));
    assert_true(includes(&known, &view, "10.0.0.1"));
    assert_true(includes(&known, &view, "10.0.1.0"));
    known_addrs_free(&known);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(advertised_addresses_follow_the_view),
        cmocka_unit_test(only_the_latest_callers_are_remembered_and_each_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
