#include "tests/unit/unit.h"

#include "services/gateway/regulars.h"

static bool includes(struct regulars *regulars, const struct msg_view *view, const char *text)
{
    struct address address;
    assert_true(address_parse(text, &address));
    return regulars_include(regulars, view, &address);
}

TEST(advertised_addresses_follow_the_view)
{
    struct regulars regulars = {0};
    struct msg_view view = {0};
    assert_false(includes(&regulars, &view, "10.0.0.9"));

    struct msg_endpoint endpoints[] = {
        {.address = "fe80::1"}, {.address = "10.0.0.9"}, {.address = "?"}, {.address = "10.0.0.2"}};
    struct msg_peer peers[] = {{.endpoints = {endpoints, 3}}, {.endpoints = {endpoints + 3, 1}}};
    view = (struct msg_view){.peers = {peers, 2}, .serial = 1};
    assert_true(includes(&regulars, &view, "fe80::1"));
    assert_true(includes(&regulars, &view, "10.0.0.9"));
    assert_true(includes(&regulars, &view, "10.0.0.2"));
    assert_false(includes(&regulars, &view, "a00:2::"));

    view = (struct msg_view){.peers = {peers, 1}, .serial = 2};
    assert_false(includes(&regulars, &view, "10.0.0.2"));
    regulars_free(&regulars);
}

TEST(only_the_latest_callers_are_remembered_and_each_once)
{
    struct regulars regulars = {0};
    const struct msg_view view = {0};
    for (unsigned n = 0; n <= REGULARS_REMEMBERED; n++) {
        struct address address = {AF_INET, {10, 0, (uint8_t)(n >> 8), (uint8_t)n}};
        regulars_remember(&regulars, &address);
        regulars_remember(&regulars, &address);
    }
    assert_false(includes(&regulars, &view, "10.0.0.0"));
    assert_true(includes(&regulars, &view, "10.0.0.1"));
    assert_true(includes(&regulars, &view, "10.0.1.0"));
    regulars_free(&regulars);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(advertised_addresses_follow_the_view),
        cmocka_unit_test(only_the_latest_callers_are_remembered_and_each_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
