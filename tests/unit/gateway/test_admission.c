#include "lib/base/memory.h"
#include "services/gateway/admission.h"
#include "services/gateway/gateway.h"
#include "tests/unit/unit.h"

enum {
    CABLE = 1,
    ETHERNET,
    WIFI,
    MESH,
    TAILNET,
    HUB,
    ODD,
    IGNORED,
    GONE
};

static const char *cable_addresses[] = {"169.254.7.2/16", "fe80::2/64"};
static const char *lan_addresses[] = {"192.168.1.2/24", "127.0.0.1/8"};
static struct msg_link links[] = {
    {"tb0", CABLE, "thunderbolt", .addresses = {cable_addresses, 2}},
    {"eth0", ETHERNET, "ethernet", .addresses = {lan_addresses, 2}},
    {"wlan0", WIFI, .kind = "wifi"},
    {"fw0", MESH, .kind = "mesh"},
    {"tailscale0", TAILNET, .kind = "tailnet"},
    {"wg0", HUB, "tailnet", .needs_tls = true},
    {"tun0", ODD, .kind = "unknown"},
    {"docker0", IGNORED, .kind = "ignore"},
};
static struct msg_endpoint desk[] = {{"169.254.7.1", "thunderbolt", "hello"},
                                     {"fe80::1", "thunderbolt", "card"},
                                     {"169.254.7.3", "ethernet", "hello"},
                                     {"169.254.7.4", "thunderbolt", "beacon"}};
static struct msg_peer peers[] = {{"desk", "d", 5201, .endpoints = {desk, COUNT_OF(desk)}},
                                  {"laptop", "l", .port = 5201}};
static const struct msg_view view = {.links = {links, COUNT_OF(links)},
                                     .peers = {peers, COUNT_OF(peers)}};
static const struct admission_policy usual = {.view_is_live = true};

static struct conn_info arrive(unsigned index, const char *local, const char *remote)
{
    struct conn_info info = {.index = index};
    assert_true(address_parse(local, &info.local) && address_parse(remote, &info.remote));
    return info;
}

static const struct {
    unsigned index;
    enum admission_level level;
    const char *local, *remote, *class;
} rows[] = {
    {TAILNET, ADMISSION_PLAIN, "100.64.0.2", "100.127.0.1", "tailnet"},
    {TAILNET, ADMISSION_PLAIN, "fd7a:115c:a1e0::2", "fd7a:115c:a1e0::1", "tailnet"},
    {TAILNET, ADMISSION_TLS, "100.64.0.2", "192.168.1.9", "tailnet"},
    {TAILNET, ADMISSION_TLS, "192.168.1.2", "100.64.0.1", "tailnet"},
    {TAILNET, ADMISSION_NOT_PRIVATE, "100.64.0.2", "100.128.0.1", "lan"},
    {HUB, ADMISSION_TLS, "100.64.0.2", "100.64.0.1", "tailnet"},
    {CABLE, ADMISSION_PLAIN_IF_ADVERTISED, "169.254.7.2", "169.254.7.1", "thunderbolt"},
    {CABLE, ADMISSION_PLAIN_IF_ADVERTISED, "fe80::2", "fe80::9", "thunderbolt"},
    {CABLE, ADMISSION_PLAIN_IF_ADVERTISED, "::ffff:169.254.7.2", "10.0.0.1", "thunderbolt"},
    {CABLE, ADMISSION_TLS, "192.168.1.2", "169.254.7.1", "lan"},
    {CABLE, ADMISSION_TLS, "169.254.7.9", "169.254.7.1", "lan"},
    {CABLE, ADMISSION_TLS, "100.64.0.2", "100.64.0.1", "lan"},
    {CABLE, ADMISSION_NOT_PRIVATE, "169.254.7.2", "203.0.113.1", "lan"},
    {ETHERNET, ADMISSION_TLS, "192.168.1.2", "192.168.1.1", "lan"},
    {ETHERNET, ADMISSION_TLS, "169.254.7.2", "169.254.7.1", "lan"},
    {ETHERNET, ADMISSION_TLS, "127.0.0.1", "127.0.0.1", "lan"},
    {ETHERNET, ADMISSION_NOT_PRIVATE, "2001:db8::2", "2001:db8::1", "lan"},
    {ETHERNET, ADMISSION_TLS, "192.168.1.2", "192.168.20.1", "routed"},
    {WIFI, ADMISSION_TLS, "100.64.0.2", "100.64.0.1", "routed"},
    {MESH, ADMISSION_TLS, "fd00::2", "fd00::1", "mesh"},
    {ODD, ADMISSION_UNKNOWN_LINK, "100.64.0.2", "100.64.0.1", "lan"},
    {IGNORED, ADMISSION_UNKNOWN_LINK, "172.17.0.1", "172.17.0.2", "lan"},
    {GONE, ADMISSION_UNKNOWN_LINK, "169.254.7.2", "169.254.7.1", "lan"},
};

TEST(each_conn_info_gets_its_row)
{
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct conn_info info = arrive(rows[i].index, rows[i].local, rows[i].remote);
        struct admission got = admission_judge(&view, usual, &info);
        if (got.level != rows[i].level || strcmp(got.class, rows[i].class) != 0)
            fail_msg("row %zu: level %d, class %s", i, got.level, got.class);
    }
}

TEST(encrypt_always_or_a_stale_view_turns_only_plain_off)
{
    const struct admission_policy strict[] = {{true, true, false}, {false, false, false}};
    for (size_t i = 0; i < 2 * COUNT_OF(rows); i++) {
        struct conn_info info = arrive(rows[i / 2].index, rows[i / 2].local, rows[i / 2].remote);
        struct admission got = admission_judge(&view, strict[i % 2], &info);
        assert_int_equal(got.level,
                         rows[i / 2].level < ADMISSION_TLS ? rows[i / 2].level : ADMISSION_TLS);
        assert_false(admission_moves_plain(&view, &got, &info, "d"));
    }
}

static bool moves_plain(const char *remote, const char *key)
{
    struct conn_info info = arrive(CABLE, "169.254.7.2", remote);
    struct admission admission = admission_judge(&view, usual, &info);
    return admission_moves_plain(&view, &admission, &info, key);
}

TEST(files_on_a_cable_need_that_peers_own_word)
{
    assert_true(moves_plain("169.254.7.1", "d"));
    assert_true(moves_plain("fe80::1", "d"));
    assert_true(moves_plain("169.254.7.1", NULL));
    assert_false(moves_plain("169.254.7.1", "l"));
    assert_false(moves_plain("169.254.7.3", "d"));
    assert_false(moves_plain("169.254.7.4", "d"));
    assert_false(moves_plain("169.254.7.5", NULL));
}

TEST(an_invitation_is_good_once_and_for_a_time)
{
    struct invites invites = {0};
    struct invite one = {"0123456789abcdef0123456789abcdef", 100, ""}, taken;
    assert_false(invites_take(&invites, "", 1, &taken));
    invites_add(&invites, &one);
    assert_false(invites_take(&invites, "0123456789abcdef", 1, &taken));
    assert_false(invites_take(&invites, "0123456789abcdef0123456789abcdee", 1, &taken));
    assert_false(invites_take(&invites, one.secret, 100, &taken));
    assert_true(invites_take(&invites, one.secret, 99, &taken));
    assert_false(invites_take(&invites, one.secret, 99, &taken));
}

TEST(the_oldest_invitation_gives_way)
{
    struct invites invites = {0};
    struct invite invite = {"A123456789abcdef0123456789abcdef", 100, ""}, taken;
    for (size_t i = 0; i <= INVITATIONS_MAX; i++, invite.secret[0]++, invite.expires++)
        invites_add(&invites, &invite);
    assert_int_equal(invites_count(&invites, 1), INVITATIONS_MAX);
    assert_false(invites_take(&invites, "A123456789abcdef0123456789abcdef", 1, &taken));
    assert_true(invites_take(&invites, "B123456789abcdef0123456789abcdef", 1, &taken));
}

TEST(a_public_node_gives_a_public_caller_tls_and_no_more)
{
    const struct admission_policy open = {.view_is_live = true, .is_public = true};
    for (unsigned index = CABLE; index <= HUB; index++) {
        struct conn_info info = arrive(index, "169.254.7.2", "203.0.113.1");
        struct admission got = admission_judge(&view, open, &info);
        assert_true(got.level == ADMISSION_TLS && got.is_public);
    }
    struct conn_info info = arrive(IGNORED, "172.17.0.1", "203.0.113.1");
    assert_int_equal(admission_judge(&view, open, &info).level, ADMISSION_UNKNOWN_LINK);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_conn_info_gets_its_row),
        cmocka_unit_test(encrypt_always_or_a_stale_view_turns_only_plain_off),
        cmocka_unit_test(files_on_a_cable_need_that_peers_own_word),
        cmocka_unit_test(an_invitation_is_good_once_and_for_a_time),
        cmocka_unit_test(the_oldest_invitation_gives_way),
        cmocka_unit_test(a_public_node_gives_a_public_caller_tls_and_no_more),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
