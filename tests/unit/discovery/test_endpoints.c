#include "tests/unit/unit.h"

#include "lib/base/memory.h"
#include "services/discovery/endpoints.h"

static struct msg_endpoint on_card[] = {{"fe80::1", "thunderbolt", "card"},
                                        {"10.0.0.1", "ethernet", "card"},
                                        {"100.64.0.1", "tailnet", "card"}};
static const struct msg_peer card = {"nas", "key", 5201, .endpoints = {on_card, COUNT_OF(on_card)}};

static const struct msg_view alone;

static const char *list(const struct msg_peer *peer, struct arena *arena)
{
    const char *text = arena_format(arena, "%s:%d", peer->name, (int)peer->port);
    for (size_t i = 0; i < peer->endpoints.count; i++) {
        const struct msg_endpoint *each = &peer->endpoints.items[i];
        text = arena_format(arena, "%s %s=%s/%s", text, each->link, each->address, each->source);
    }
    return text;
}

TEST(a_hello_replaces_the_kinds_that_it_has_and_spares_the_others)
{
    struct arena arena = {0};
    struct msg_endpoint said[] = {{"10.0.0.2", "ethernet", "card"},
                                  {"FE80:0::1", "wifi", "anything"},
                                  {"rubbish", "tailnet", ""}};
    struct msg_hello hello = {1, "its own name", 6000, .endpoints = {said, COUNT_OF(said)}};
    struct msg_peer peer = endpoints_merge(&alone, &card, &hello, &arena);
    assert_string_equal(
        list(&peer, &arena),
        "nas:6000 ethernet=10.0.0.2/hello wifi=fe80::1/hello tailnet=100.64.0.1/earlier");
    arena_free(&arena);
}

TEST(an_empty_hello_changes_nothing)
{
    struct arena arena = {0};
    struct msg_peer peer =
        endpoints_merge(&alone, &card, &(struct msg_hello){.version = 1}, &arena);
    assert_string_equal(list(&peer, &arena), list(&card, &arena));
    arena_free(&arena);
}

TEST(a_full_hello_stays_within_the_limit)
{
    struct arena arena = {0};
    struct msg_endpoint said[LIMIT_ADDRESSES];
    for (int i = 0; i < LIMIT_ADDRESSES; i++)
        said[i] = (struct msg_endpoint){arena_format(&arena, "10.1.0.%d", i), "wifi", ""};
    struct msg_hello hello = {1, "", 5201, .endpoints = {said, COUNT_OF(said)}};
    assert_int_equal(endpoints_merge(&alone, &card, &hello, &arena).endpoints.count,
                     LIMIT_ADDRESSES);
    arena_free(&arena);
}

TEST(the_stamp_sees_the_port_and_each_current_endpoint_in_any_order)
{
    struct msg_endpoint others[] = {
        on_card[2], on_card[0], on_card[1], {"10.5.0.1", "wifi", "earlier"}};
    struct msg_peer peer = {"other", "key", 5201, .endpoints = {others, COUNT_OF(others)}};
    assert_int_equal(endpoints_stamp(&peer), endpoints_stamp(&card));
    peer.port++;
    assert_int_not_equal(endpoints_stamp(&peer), endpoints_stamp(&card));
    peer.port--;
    others[1].link = "ethernet";
    assert_int_not_equal(endpoints_stamp(&peer), endpoints_stamp(&card));
}

#define MESH_KEY "00112233445566778899aabbccddeeff00112233445566778899aabbccddeeff"

TEST(the_mesh_is_learned_stamped_and_outlives_a_hello_that_says_nothing_of_it)
{
    struct arena arena = {0};
    const struct msg_hello hellos[] = {
        {.mesh_key = MESH_KEY, .mesh_endpoint = ""},
        {.mesh_key = MESH_KEY, .mesh_port = 7, .mesh_endpoint = ""},
        {.mesh_key = MESH_KEY, .mesh_port = 7, .mesh_endpoint = "a.example:8"},
        {.mesh_key = MESH_KEY,
         .mesh_port = 7,
         .mesh_endpoint = "a.example:8",
         .mesh_tcp_port = 443}};
    struct msg_peer peer = card;
    for (size_t i = 0; i < COUNT_OF(hellos); i++) {
        uint64_t before = endpoints_stamp(&peer);
        peer = endpoints_merge(&alone, &peer, &hellos[i], &arena);
        assert_int_not_equal(endpoints_stamp(&peer), before);
    }
    peer = endpoints_merge(&alone, &peer, &(struct msg_hello){.mesh_key = ""}, &arena);
    assert_string_equal(peer.mesh_key, MESH_KEY);
    assert_int_equal(peer.mesh_port, 7);
    assert_int_equal(peer.mesh_tcp_port, 443);
    assert_string_equal(peer.mesh_endpoint, "a.example:8");
    arena_free(&arena);
}

/* The SHA-256 digests of these two begin with the same 48 bits. */
#define PADDING "0000000000000000000000000000000000000000000000000000"
#define HELD_KEY "472f1decc05b" PADDING
#define TWIN_KEY "f6ba1b02ee70" PADDING

TEST(a_peer_cannot_take_the_mesh_key_or_address_of_another)
{
    struct arena arena = {0};
    struct msg_peer peers[] = {{"nas", "n", 5201, .mesh_key = MESH_KEY, .mesh_endpoint = ""},
                               {"old", "o", 5201, .mesh_key = "", .mesh_endpoint = ""},
                               {"pi", "p", 5201, .mesh_key = HELD_KEY, .mesh_endpoint = ""}};
    const struct msg_view view = {.peers = {peers, COUNT_OF(peers)}};
    static const struct {
        size_t speaker;
        const char *said, *learned_at;
        uint64_t mesh_port;
    } rows[] = {{0, HELD_KEY, MESH_KEY, 0},
                {0, TWIN_KEY, MESH_KEY, 0},
                {1, HELD_KEY, "", 0},
                {2, HELD_KEY, HELD_KEY, 7},
                {2, TWIN_KEY, TWIN_KEY, 7}};
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct msg_hello hello = {
            .port = 6000, .mesh_key = rows[i].said, .mesh_port = 7, .mesh_endpoint = ""};
        struct msg_peer peer = endpoints_merge(&view, &peers[rows[i].speaker], &hello, &arena);
        assert_string_equal(peer.mesh_key, rows[i].learned_at);
        assert_int_equal(peer.mesh_port, rows[i].mesh_port);
        assert_int_equal(peer.port, 6000);
    }
    arena_free(&arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_hello_replaces_the_kinds_that_it_has_and_spares_the_others),
        cmocka_unit_test(an_empty_hello_changes_nothing),
        cmocka_unit_test(a_full_hello_stays_within_the_limit),
        cmocka_unit_test(the_stamp_sees_the_port_and_each_current_endpoint_in_any_order),
        cmocka_unit_test(the_mesh_is_learned_stamped_and_outlives_a_hello_that_says_nothing_of_it),
        cmocka_unit_test(a_peer_cannot_take_the_mesh_key_or_address_of_another),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
