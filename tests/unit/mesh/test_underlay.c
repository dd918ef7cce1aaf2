#include "tests/unit/router/scene.h"

#include "lib/base/memory.h"
#include "services/mesh/underlay.h"

/* `named` is what its endpoint resolves to, and `last` where it last was; either may be NULL. */
static const char *paths_of(struct scene *scene, const char *links, const char *endpoints,
                            const char *named, const char *last)
{
    scene_links(scene, links);
    scene_endpoints(scene, endpoints);
    struct member member = {.info = {.peer = &scene->peer, .endpoint = {named, 4500}}};
    member.resolved_count = named && address_parse(named, &member.resolved[0]);
    member.path.port = last && address_parse(last, &member.path.remote) ? 999 : 0;
    struct underlay_paths paths = underlay_find(
        &(struct links){scene->view.links.items, scene->view.links.count}, 13000, &member);
    const char *text = "";
    for (size_t i = 0; i < paths.count; i++) {
        const struct tunnel_path *path = &paths.items[i];
        text = arena_format(&scene->arena, "%s%s%s%%%u@%u", text, i ? " " : "",
                            address_format(&path->remote).text, path->index, path->port);
    }
    return text;
}

TEST(paths_are_ordered_and_never_lead_into_an_overlay)
{
    static const struct {
        const char *links, *endpoints, *named, *last, *paths;
    } rows[] = {
        {"eth0 ethernet 10.0.0.1/24 fe80::1/64, wlan0 wifi 10.1.0.1/24 fe80::2/64",
         "ethernet=10.9.0.2 wifi=10.1.0.2 ethernet=fe80::9 ethernet=10.0.0.2", "192.0.2.1",
         "192.0.2.7",
         "10.0.0.2%0@13000 fe80::9%1@13000 10.1.0.2%0@13000 192.0.2.1%0@4500 192.0.2.7%0@999 "
         "10.9.0.2%0@13000 fe80::9%2@13000"},
        {"eth0 ethernet 10.0.0.1/24, tailscale0 tailnet 100.64.0.1/32, fourwire0 mesh fdf4::1/128",
         "tailnet=100.64.0.2 mesh=fdf4:1::1", "100.64.0.2", "fdf4:1::1", ""},
        {"wg0 tailnet 10.8.0.1/24, eth0 ethernet 10.0.0.1/24", "ethernet=10.8.0.2", "10.8.0.2",
         NULL, ""},
        {"wlan0 wifi 100.64.0.1/24", "wifi=100.64.0.2", NULL, NULL, "100.64.0.2%0@13000"},
        {"eth0 ethernet 10.0.0.1/24, docker0 ignore 172.17.0.1/16",
         "ethernet=172.17.0.1 ethernet=10.0.0.1 ethernet=127.0.0.1", NULL, NULL, ""},
        {"lo ethernet 127.0.0.1/8, eth0 ignore 10.0.0.1/24", "ethernet=10.5.0.2", NULL, NULL, ""},
        {"!eth0 ethernet 10.0.0.1/24", "ethernet=10.0.0.2", "192.0.2.1", NULL, "192.0.2.1%0@4500"},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct scene scene = {0};
        assert_string_equal(
            paths_of(&scene, rows[i].links, rows[i].endpoints, rows[i].named, rows[i].last),
            rows[i].paths);
        arena_free(&scene.arena);
    }
}

TEST(a_path_ranks_by_its_link_and_some_are_never_probed)
{
    static const struct {
        const char *remote;
        enum nat_rank rank;
    } rows[] = {{"10.0.1.2", NAT_RANK_ETHERNET},    {"10.0.2.2", NAT_RANK_WIFI},
                {"10.0.3.2", NAT_RANK_PRIVATE},     {"2001:db8::2", NAT_RANK_PUBLIC},
                {"10.0.1.1", NAT_RANK_FORBIDDEN},   {"127.0.0.1", NAT_RANK_FORBIDDEN},
                {"0.0.0.0", NAT_RANK_FORBIDDEN},    {"::", NAT_RANK_FORBIDDEN},
                {"224.0.0.1", NAT_RANK_FORBIDDEN},  {"255.255.255.255", NAT_RANK_FORBIDDEN},
                {"ff02::1", NAT_RANK_FORBIDDEN},    {"fdf4:1::1", NAT_RANK_FORBIDDEN},
                {"100.64.0.2", NAT_RANK_FORBIDDEN}, {"169.254.0.2", NAT_RANK_FORBIDDEN}};
    struct msg_link items[] = {{.index = 2,
                                .kind = "ethernet",
                                .up = true,
                                .addresses = {(const char *[]){"10.0.1.1/24"}, 1}},
                               {.index = 3,
                                .kind = "wifi",
                                .up = true,
                                .addresses = {(const char *[]){"10.0.2.1/24"}, 1}}};
    struct links links = {items, COUNT_OF(items)};
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct tunnel_path path = {.port = 13000};
        assert_true(address_parse(rows[i].remote, &path.remote));
        assert_int_equal(underlay_rank(&links, &path), rows[i].rank);
    }
    assert_int_equal(underlay_best_rank(&links), NAT_RANK_ETHERNET);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(paths_are_ordered_and_never_lead_into_an_overlay),
        cmocka_unit_test(a_path_ranks_by_its_link_and_some_are_never_probed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
