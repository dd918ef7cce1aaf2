#include "lib/base/memory.h"
#include "proto/card.h"
#include "tests/unit/unit.h"

#define KEY "00112233445566778899aabbccddeeff00112233445566778899aabbccddeeff"
#define SECRET "0123456789abcdef0123456789abcdef"
#define CARD "fourwire1,nas," KEY ",5201,thunderbolt=fe80::1,wifi=10.0.0.2,4ff7b7bb"

static struct arena arena;
static struct error error;

static struct msg_peer describe(void)
{
    const struct msg_link links[] = {
        {.kind = "wifi", .up = true, .addresses = {(const char *[]){"10.0.0.2/24"}, 1}},
        {.kind = "ethernet", .up = false, .addresses = {(const char *[]){"10.0.1.2/24"}, 1}},
        {.kind = "ignore", .up = true, .addresses = {(const char *[]){"172.17.0.1/16"}, 1}},
        {.kind = "thunderbolt", .up = true, .addresses = {(const char *[]){"fe80::1/64"}, 1}},
    };
    return card_describe("nas", KEY, 5201, links, COUNT_OF(links), &arena);
}

static bool parses(const char *line)
{
    return card_parse(line, &(struct msg_peer){0}, &arena, &error);
}

TEST(a_card_has_the_usable_addresses_best_first_in_a_fixed_form)
{
    struct msg_peer peer = describe();
    assert_string_equal(card_format(&peer, &arena), CARD);
}

TEST(a_card_survives_spaces_quotes_and_wrapping)
{
    const char *const lines[] = {CARD, " \t" CARD " \r\n", "`" CARD "`", "\xc2\xa0" CARD,
                                 arena_format(&arena, "%.60s\n  %s", CARD, &CARD[60])};
    for (size_t i = 0; i < COUNT_OF(lines); i++) {
        struct msg_peer peer;
        assert_true(card_parse(lines[i], &peer, &arena, &error));
        assert_string_equal(card_format(&peer, &arena), CARD);
    }
}

TEST(every_cut_and_every_changed_letter_is_caught)
{
    for (size_t i = 0; i < strlen(CARD); i++) {
        char *line = arena_text(&arena, CARD);
        line[i] = line[i] == '3' ? '4' : '3';
        assert_false(parses(line));
        line[i] = '\0';
        assert_false(parses(line));
        assert_int_equal(error.fault, FAULT_USAGE);
    }
    assert_contains(error.text, "cut short");
}

TEST(a_right_check_does_not_excuse_wrong_fields)
{
    const struct msg_peer peers[] = {{.name = "-x", .tls_sha256 = KEY, .port = 1},
                                     {.name = "nas", .tls_sha256 = "00", .port = 1},
                                     {.name = "nas", .tls_sha256 = KEY, .port = 65536}};
    for (size_t i = 0; i < COUNT_OF(peers); i++)
        assert_false(parses(card_format(&peers[i], &arena)));
}

TEST(a_later_release_may_add_fields_and_kinds)
{
    struct msg_endpoint endpoints[] = {{"abc", "key", ""}, {"10.0.0.2", "laser", ""}};
    struct msg_peer peer = {"nas", KEY, 1, .endpoints = {endpoints, COUNT_OF(endpoints)}};
    assert_true(card_parse(card_format(&peer, &arena), &peer, &arena, &error));
    assert_int_equal(peer.endpoints.count, 1);
    assert_string_equal(peer.endpoints.items[0].link, "unknown");
    assert_false(parses("fourwire2,nas"));
    assert_contains(error.text, "later release");
}

TEST(a_card_carries_the_mesh_in_fields_that_hold_no_address)
{
    static const char *const places[][2] = {{"home.example.net:7", "home.example.net/7"},
                                            {"192.0.2.1:7", "192.0.2.1/7"},
                                            {"[2001:db8::1]:7", "2001:db8::1/7"}};
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        struct msg_peer peer = describe();
        card_set_mesh(&peer, KEY, 500, places[i][0], &arena);
        const char *card = card_format(&peer, &arena);
        assert_contains(card, arena_format(&arena, ",mesh-key=" KEY ",mesh-port=500,mesh-at=%s,",
                                           places[i][1]));
        assert_true(card_parse(card, &peer, &arena, &error));
        assert_int_equal(peer.endpoints.count, 2);
        assert_string_equal(peer.mesh_key, KEY);
        assert_int_equal(peer.mesh_port, 500);
        assert_string_equal(peer.mesh_endpoint, places[i][0]);
    }
}

TEST(a_malformed_word_on_the_mesh_is_passed_over)
{
    struct msg_peer peer = describe();
    card_set_mesh(&peer, "00", 500, "a:1", &arena);
    assert_string_equal(card_format(&peer, &arena), CARD);
    card_set_mesh(&peer, KEY, 0, "$(reboot):1", &arena);
    assert_string_equal(peer.mesh_key, KEY);
    assert_string_equal(peer.mesh_endpoint, "");
}

TEST(an_invitation_and_a_card_are_told_apart)
{
    struct msg_peer peer = describe();
    const char *secret, *invitation = card_format_invitation(&peer, SECRET, &arena);
    assert_true(card_parse_invitation(invitation, &peer, &secret, &arena, &error));
    assert_string_equal(secret, SECRET);
    assert_string_equal(card_format(&peer, &arena), CARD);
    assert_false(parses(invitation));
    assert_contains(error.text, "fourwire join");
    assert_false(card_parse_invitation(CARD, &peer, &secret, &arena, &error));
    assert_contains(error.text, "fourwire peer add");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_card_has_the_usable_addresses_best_first_in_a_fixed_form),
        cmocka_unit_test(a_card_survives_spaces_quotes_and_wrapping),
        cmocka_unit_test(every_cut_and_every_changed_letter_is_caught),
        cmocka_unit_test(a_right_check_does_not_excuse_wrong_fields),
        cmocka_unit_test(a_later_release_may_add_fields_and_kinds),
        cmocka_unit_test(a_card_carries_the_mesh_in_fields_that_hold_no_address),
        cmocka_unit_test(a_malformed_word_on_the_mesh_is_passed_over),
        cmocka_unit_test(an_invitation_and_a_card_are_told_apart),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
