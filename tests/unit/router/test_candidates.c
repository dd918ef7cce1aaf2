#include "tests/unit/router/scene.h"

#include "lib/base/memory.h"

/* Each candidate as ADDRESS%INTERFACE:KIND, then '+' if it needs TLS and '?' if it is unlikely. */
static const char *list(struct scene *scene)
{
    const char *text = "";
    for (size_t i = 0; i < scene->cache.count; i++) {
        const struct candidate *each = &scene->cache.items[i].candidate;
        text = arena_format(&scene->arena, "%s%s%s%%%s:%s%s%s", text, i ? " " : "",
                            address_format(&each->endpoint.address).text, each->interface,
                            candidates_kind_name(each->protection.kind),
                            each->protection.tls ? "+" : "", each->unlikely ? "?" : "");
    }
    return text;
}

TEST(candidates_follow_the_rules)
{
    static const struct {
        const char *what, *links, *endpoints, *expected;
    } rows[] = {
        {"the fixed order",
         "ts tailnet 100.64.0.1/32, m mesh fd00::1/128, w wifi 10.3.0.1/24, e ethernet 10.2.0.1/24,"
         "t thunderbolt 10.1.0.1/24",
         "tailnet=100.99.0.2 wifi=10.3.0.2 mesh=fd11::2 thunderbolt=10.1.0.2 ethernet=10.2.0.2",
         "10.1.0.2%t:thunderbolt 10.2.0.2%e:lan+ 10.3.0.2%w:lan+ fd11::2%m:mesh+ "
         "100.99.0.2%ts:tailnet"},
        {"only we say Thunderbolt", "t thunderbolt 10.1.0.1/24",
         "ethernet=10.1.0.3 thunderbolt=10.1.0.2", "10.1.0.2%t:thunderbolt 10.1.0.3%t:lan+"},
        {"only the peer does", "e ethernet 10.1.0.1/24", "thunderbolt=10.1.0.2", "10.1.0.2%e:lan+"},
        {"one subnet", "w wifi 10.1.0.2/24, e ethernet 10.1.0.1/24",
         "wifi=10.1.0.4 ethernet=10.1.0.3",
         "10.1.0.3%e:lan+ 10.1.0.4%e:lan+ 10.1.0.3%w:lan+ 10.1.0.4%w:lan+"},
        {"IPv6 link-local first", "e ethernet 10.1.0.1/24 169.254.0.1/16 fe80::1/64",
         "ethernet=169.254.0.2 ethernet=10.1.0.2 ethernet=fe80::2",
         "fe80::2%e:lan+ 10.1.0.2%e:lan+ 169.254.0.2%e:lan+"},
        {"link-local on every link", "t thunderbolt fe80::1/64, e ethernet fe80::3/64",
         "thunderbolt=fe80::2 ethernet=fe80::4",
         "fe80::2%t:thunderbolt fe80::4%t:lan+? fe80::2%e:lan+? fe80::4%e:lan+"},
        {"a guess with no rival", "w wifi fe80::1/64", "ethernet=fe80::2", "fe80::2%w:lan+"},
        {"one link-local address on two links", "t thunderbolt fe80::1/64, e ethernet fe80::1/64",
         "thunderbolt=fe80::2 ethernet=fe80::2", "fe80::2%t:thunderbolt fe80::2%e:lan+"},
        {"our link-local address, on another link",
         "t thunderbolt fe80::1/64, e ethernet fe80::2/64", "thunderbolt=fe80::2",
         "fe80::2%t:thunderbolt"},
        {"an earlier address", "e ethernet 10.1.0.1/24", "!ethernet=10.1.0.2", "10.1.0.2%e:lan+?"},
        {"an earlier guess", "e ethernet fe80::1/64", "!thunderbolt=fe80::2", ""},
        {"docker0 twins", "docker0 ethernet 172.17.0.1/16", "ethernet=172.17.0.1", ""},
        {"ours on an ignored link", "docker0 ignore 172.17.0.1/16, e ethernet 172.17.0.9/12",
         "ethernet=172.17.0.1", ""},
        {"ourselves on loopback", "lo ethernet 127.0.0.1/8", "ethernet=127.0.0.1", ""},
        {"not on-link", "e ethernet 10.1.0.1/24", "ethernet=10.1.1.2 ethernet=169.254.0.2", ""},
        {"not private", "e ethernet 192.0.2.1/24", "ethernet=192.0.2.2", ""},
        {"down or unknown", "!e ethernet 10.1.0.1/24, u unknown 10.1.0.3/24", "wifi=10.1.0.2", ""},
        {"a hotel", "w wifi 100.64.0.1/10", "wifi=100.64.0.2 tailnet=100.64.0.3",
         "100.64.0.2%w:lan+"},
        {"a hub may read", "wg0 tailnet 100.64.0.1/32", "tailnet=100.64.0.2",
         "100.64.0.2%wg0:tailnet+"},
        {"outside the tailnet's range", "ts tailnet 10.9.0.1/32 fe80::1/64",
         "tailnet=10.9.0.2 tailnet=fe80::2 tailnet=fd7a:115c:a1e0::2", "10.9.0.2%ts:tailnet+"},
        {"a later release's kind, and rubbish", "e ethernet 10.1.0.1/24",
         "laser=10.1.0.2 wifi=10.1.0.3 ethernet=nas.local", "10.1.0.3%e:lan+ 10.1.0.2%e:lan+"},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct scene scene = scene_make(rows[i].links, rows[i].endpoints);
        if (strcmp(list(&scene), rows[i].expected) != 0)
            fail_msg("%s: %s", rows[i].what, list(&scene));
        scene_free(&scene);
    }
}

TEST(a_mesh_key_gives_a_candidate_on_the_mesh_alone_whatever_the_peer_said)
{
    /* The SHA-256 of 32 zero bytes begins 66687aadf862. */
    static const char *const said[] = {"tailnet=100.64.0.2",
                                       "tailnet=100.64.0.2 !mesh=fdf4:6668:7aad:f862::1"};
    for (size_t i = 0; i < COUNT_OF(said); i++) {
        struct scene scene = scene_make("e ethernet fd00::1/8, m mesh fdf4:1::1/128,"
                                        "ts tailnet 100.64.0.1/32 fd7a:115c:a1e0::1/128",
                                        said[i]);
        scene.peer.mesh_key = arena_format(&scene.arena, "%064d", 0);
        scene_update(&scene);
        assert_string_equal(list(&scene), "fdf4:6668:7aad:f862::1%m:mesh+ 100.64.0.2%ts:tailnet");
        scene_free(&scene);
    }
}

TEST(loopback_leads_to_a_node_on_another_port)
{
    struct scene scene = scene_make("lo ethernet 127.0.0.1/8", "ethernet=127.0.0.1");
    scene.peer.port++;
    scene_update(&scene);
    assert_string_equal(list(&scene), "127.0.0.1%lo:lan+");
    scene_free(&scene);
}

TEST(past_the_limit_the_worst_are_left_out)
{
    struct scene scene = scene_make("w wifi 10.0.0.1/8, e ethernet 10.0.0.2/8,"
                                    "t thunderbolt 10.0.0.3/8",
                                    "");
    for (int i = 0; i < LIMIT_ADDRESSES; i++)
        scene.peer.endpoints.items[scene.peer.endpoints.count++] =
            (struct msg_endpoint){arena_format(&scene.arena, "10.1.0.%d", i), "ethernet", "card"};
    scene_update(&scene);
    assert_int_equal(scene.cache.count, LIMIT_CANDIDATES);
    assert_int_equal(scene.cache.items[0].candidate.link, WIRE_THUNDERBOLT);
    assert_int_equal(scene.cache.items[LIMIT_CANDIDATES - 1].candidate.link, WIRE_ETHERNET);
    scene_free(&scene);
}

TEST(guesses_do_not_crowd_out_a_lower_wire)
{
    struct scene scene = scene_make("a ethernet fe80::1/64, b ethernet fe80::1/64,"
                                    "c ethernet fe80::1/64, w wifi 10.0.0.1/8",
                                    "wifi=10.0.0.2");
    for (int i = 1; i < LIMIT_ADDRESSES; i++)
        scene.peer.endpoints.items[scene.peer.endpoints.count++] = (struct msg_endpoint){
            arena_format(&scene.arena, "fe80::1:%d", i), "thunderbolt", "card"};
    scene_update(&scene);
    assert_int_equal(scene.cache.count, LIMIT_CANDIDATES);
    assert_int_equal(scene.cache.items[LIMIT_CANDIDATES - 1].candidate.link, WIRE_WIFI);
    scene_free(&scene);
}

TEST(the_stricter_end_wins)
{
    static const struct {
        const char *class; /* the peer's word */
        struct protection ours, agreed;
        bool plain;
    } rows[] = {
        {"thunderbolt", {ROUTE_THUNDERBOLT, false}, {ROUTE_THUNDERBOLT, false}, true},
        {"thunderbolt", {ROUTE_THUNDERBOLT, false}, {ROUTE_THUNDERBOLT, true}, false},
        {"lan", {ROUTE_THUNDERBOLT, false}, {ROUTE_LAN, true}, true},
        {"thunderbolt", {ROUTE_LAN, true}, {ROUTE_LAN, true}, true},
        {"lan", {ROUTE_LAN, true}, {ROUTE_LAN, true}, true},
        {"tailnet", {ROUTE_TAILNET, false}, {ROUTE_TAILNET, false}, true},
        {"tailnet", {ROUTE_TAILNET, true}, {ROUTE_TAILNET, true}, true},
        {"lan", {ROUTE_TAILNET, false}, {ROUTE_TAILNET, true}, true},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct protection agreed =
            candidates_agree(&(struct candidate){.protection = rows[i].ours},
                             &(struct msg_health){.class = rows[i].class, .plain = rows[i].plain});
        if (agreed.kind != rows[i].agreed.kind || agreed.tls != rows[i].agreed.tls)
            fail_msg("row %zu", i);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(candidates_follow_the_rules),
        cmocka_unit_test(a_mesh_key_gives_a_candidate_on_the_mesh_alone_whatever_the_peer_said),
        cmocka_unit_test(loopback_leads_to_a_node_on_another_port),
        cmocka_unit_test(past_the_limit_the_worst_are_left_out),
        cmocka_unit_test(guesses_do_not_crowd_out_a_lower_wire),
        cmocka_unit_test(the_stricter_end_wins),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
