#include "tests/unit/unit.h"

#include "lib/base/memory.h"
#include "lib/config/inifile.h"
#include "lib/node/links.h"

#define CABLE "Thunderbolt Bridge"
#define DEVICES_MAX 5

/* The first device is the one judged. Indexes count from 1. */
struct row {
    const char *kind;
    struct {
        const char *name;
        enum device_type type;
        const char *title;
        unsigned master;
    } devices[DEVICES_MAX];
    struct config_link lines[3];
};

static struct msg_link judge(const struct row *row, struct arena *arena)
{
    struct subnet address;
    assert_true(address_parse_subnet("10.1.2.3/24", &address));
    struct device items[DEVICES_MAX];
    struct devices devices = {items, 0};
    for (unsigned i = 0; i < DEVICES_MAX && row->devices[i].name; i++)
        items[devices.count++] =
            (struct device){.name = row->devices[i].name,
                            .title = row->devices[i].title ? row->devices[i].title : "",
                            .index = i + 1,
                            .master = row->devices[i].master,
                            .type = row->devices[i].type,
                            .up = true,
                            .addresses = &address,
                            .address_count = i == 0};
    struct config_link lines[COUNT_OF(row->lines)];
    struct config config = {.links = lines};
    for (unsigned i = 0; i < COUNT_OF(lines) && row->lines[i].pattern; i++)
        lines[config.link_count++] =
            (struct config_link){row->lines[i].pattern, row->lines[i].wire, i + 1};
    struct links links = links_classify(&config, &devices, arena);
    for (size_t i = 0; i + 1 < links.count; i++)
        assert_true(wire_parse(links.items[i].kind) <= wire_parse(links.items[i + 1].kind));
    while (links.items->index != 1)
        links.items++;
    return *links.items;
}

static void check(const struct row *rows, size_t count)
{
    struct arena arena = {0};
    for (size_t i = 0; i < count; i++) {
        struct msg_link link = judge(&rows[i], &arena);
        if (strcmp(link.kind, rows[i].kind) != 0 || !*link.why)
            fail_msg("row %zu: %s is %s (%s)", i, link.interface, link.kind, link.why);
    }
    arena_free(&arena);
}

#define ON(name_, type_)                        \
    {                                           \
        .name = (name_), .type = DEVICE_##type_ \
    }
#define TITLED(title_)                                           \
    {                                                            \
        .name = "en1", .type = DEVICE_VIRTUAL, .title = (title_) \
    }
#define IN(master_, type_, title_)              \
    {                                           \
        "port", DEVICE_##type_, title_, master_ \
    }
#define LINE(pattern_, wire_)                       \
    {                                               \
        .pattern = (pattern_), .wire = WIRE_##wire_ \
    }
#define ROW(kind_, ...)                             \
    {                                               \
        .kind = (kind_), .devices = { __VA_ARGS__ } \
    }

TEST(a_device_gives_the_kind_and_a_name_never_does)
{
    static const struct row rows[] = {
        ROW("thunderbolt", ON("eth3", THUNDERBOLT)),
        ROW("ethernet", ON("thunderbolt0", NIC)),
        ROW("wifi", ON("eth0", WIRELESS)),
        ROW("ethernet", ON("wlan0", VIRTUAL)),
        ROW("ethernet", ON("tailscale0", VIRTUAL)),
        ROW("tailnet", ON("tailscale0", TUN)),
        ROW("tailnet", ON("wt0", WIREGUARD)),
        ROW("tailnet", ON("wg0", WIREGUARD)),
        ROW("mesh", ON("fourwire0", TUN)),
        ROW("unknown", ON("tun0", TUN)),
        ROW("unknown", ON("can0", OTHER)),
        ROW("unknown", ON("lo", LOOPBACK)),
        ROW("unknown", {"lo", DEVICE_LOOPBACK, CABLE, 0}),
    };
    check(rows, COUNT_OF(rows));
}

TEST(only_a_foreign_wireguard_tunnel_needs_tls)
{
    struct arena arena = {0};
    assert_true(judge(&(struct row)ROW("", ON("wg0", WIREGUARD)), &arena).needs_tls);
    assert_false(judge(&(struct row)ROW("", ON("wt0", WIREGUARD)), &arena).needs_tls);
    assert_false(judge(&(struct row)ROW("", ON("tailscale0", TUN)), &arena).needs_tls);
    arena_free(&arena);
}

TEST(a_title_beats_the_device)
{
    static const struct row rows[] = {
        ROW("thunderbolt", TITLED(CABLE)),
        ROW("wifi", TITLED("Wi-Fi")),
        ROW("wifi", TITLED("Old AirPort card")),
        ROW("wifi", TITLED("WLAN")),
        ROW("wifi", {"en1", DEVICE_NIC, "Wireless LAN", 0}),
        ROW("ethernet", TITLED("VLAN 20")),
        ROW("ethernet", TITLED("Thunderbolt 1")),
        ROW("ethernet", {"en1", DEVICE_THUNDERBOLT, "Thunderbolt Ethernet", 0}),
        ROW("ethernet", {"en1", DEVICE_OTHER, "Thunderbolt Ethernet Slot 1", 0}),
        ROW("ethernet", {"en1", DEVICE_OTHER, "USB 10/100/1000 LAN", 0}),
        ROW("unknown", {"en1", DEVICE_OTHER, "Not a Thunderbolt Bridge", 0}),
        ROW("wifi", {"en1", DEVICE_WIRELESS, "upstairs", 0}),
    };
    check(rows, COUNT_OF(rows));
}

TEST(a_title_does_not_overrule_a_radio_or_make_a_card_a_bridged_cable)
{
    static const struct row rows[] = {
        ROW("wifi", {"en1", DEVICE_WIRELESS, CABLE, 0}),
        ROW("wifi", {"en1", DEVICE_WIRELESS, "Home LAN", 0}),
        ROW("thunderbolt", {"en1", DEVICE_THUNDERBOLT, "Thunderbolt 1", 0}),
        ROW("thunderbolt", ON("br0", GROUP), IN(1, THUNDERBOLT, "Thunderbolt 1"),
            IN(1, VIRTUAL, "Thunderbolt 2")),
        ROW("ethernet", ON("br0", GROUP), IN(1, NIC, "Thunderbolt 1")),
        ROW("ethernet", ON("br0", GROUP), IN(1, VIRTUAL, "Thunderbolt 1 Ethernet")),
        ROW("wifi", ON("br0", GROUP), IN(1, WIRELESS, "Thunderbolt 1")),
    };
    check(rows, COUNT_OF(rows));
}

TEST(an_open_vswitch_bridge_follows_the_cards_of_the_datapath)
{
    static const struct row rows[] = {
        ROW("ethernet", ON("vmbr0", SWITCH), ON("ovs-system", SWITCH), IN(2, NIC, "")),
        ROW("ethernet", ON("vmbr0", SWITCH), ON("ovs-system", SWITCH), IN(2, GROUP, ""),
            IN(3, NIC, "")),
        ROW("wifi", ON("vmbr0", SWITCH), ON("ovs-system", SWITCH), IN(2, WIRELESS, "")),
        ROW("ethernet", ON("vmbr0", SWITCH), ON("ovs-system", SWITCH), IN(2, THUNDERBOLT, "")),
        ROW("ignore", ON("br-int", SWITCH), ON("ovs-system", SWITCH), IN(2, VIRTUAL, ""),
            ON("eth0", NIC)),
        ROW("ignore", ON("br-int", SWITCH), ON("br0", GROUP), IN(2, NIC, "")),
        ROW("ignore", ON("ovs-system", SWITCH), IN(1, NIC, "")),
        ROW("ignore", IN(2, NIC, ""), ON("ovs-system", SWITCH)),
        ROW("ethernet", {"br-int", DEVICE_SWITCH, "Ethernet", 0}),
    };
    check(rows, COUNT_OF(rows));
}

TEST(a_bridge_is_thunderbolt_only_if_every_member_is)
{
    static const struct row rows[] = {
        ROW("thunderbolt", ON("br0", GROUP), IN(1, THUNDERBOLT, ""), IN(1, VIRTUAL, CABLE)),
        ROW("ethernet", ON("br0", GROUP), IN(1, THUNDERBOLT, ""), IN(1, NIC, "")),
        ROW("ethernet", {"br0", DEVICE_GROUP, CABLE, 0}, IN(1, THUNDERBOLT, ""), IN(1, NIC, "")),
        ROW("ethernet", ON("br0", GROUP), IN(1, THUNDERBOLT, ""), IN(1, VIRTUAL, "")),
        ROW("ethernet", ON("br0", GROUP), IN(1, THUNDERBOLT, ""), IN(1, OTHER, "")),
        ROW("wifi", ON("br0", GROUP), IN(1, THUNDERBOLT, ""), IN(1, WIRELESS, "")),
        ROW("wifi", ON("br0", GROUP), IN(1, VIRTUAL, ""), IN(1, WIRELESS, "")),
        ROW("ethernet", ON("bond0", GROUP), IN(1, WIRELESS, ""), IN(1, NIC, "")),
        ROW("ethernet", ON("br0", GROUP), IN(1, GROUP, ""), IN(2, NIC, "")),
        ROW("ignore", ON("docker0", GROUP), IN(1, VIRTUAL, ""), IN(1, OTHER, "")),
        ROW("ignore", ON("docker0", GROUP), ON("eth0", NIC)),
        ROW("ignore", IN(2, THUNDERBOLT, ""), ON("br0", GROUP)),
        ROW("ethernet", IN(2, NIC, ""), ON("vrf0", OTHER)),
    };
    check(rows, COUNT_OF(rows));
}

TEST(the_most_specific_line_of_the_config_wins)
{
    static const struct row rows[] = {
        {"ethernet", {ON("lo", LOOPBACK)}, {LINE("*", IGNORE), LINE("lo", ETHERNET)}},
        {"ethernet", {ON("lo", LOOPBACK)}, {LINE("LO", ETHERNET), LINE("*", IGNORE)}},
        {"wifi", {ON("eth0", NIC)}, {LINE("eth0", WIFI), LINE("10.1.2.3/32", IGNORE)}},
        {"wifi", {ON("eth0", NIC)}, {LINE("10.0.0.0/8", WIFI), LINE("eth0*", IGNORE)}},
        {"wifi", {ON("eth0", NIC)}, {LINE("10.1.0.0/16", WIFI), LINE("10.0.0.0/8", IGNORE)}},
        {"wifi", {ON("eth0", NIC)}, {LINE("ETH*", WIFI), LINE("e[a-z][a-z]?", IGNORE)}},
        {"wifi", {ON("eth0", NIC)}, {LINE("e*", IGNORE), LINE("*0", WIFI)}},
        {"ethernet", {ON("eth0", NIC)}, {LINE("10.2.0.0/16", WIFI), LINE("eth", IGNORE)}},
        {"ignore", {TITLED(CABLE)}, {LINE("en*", IGNORE)}},
        {"ethernet", {ON("docker0", GROUP)}, {LINE("docker0", ETHERNET)}},
        {"thunderbolt", {ON("br0", GROUP), IN(1, NIC, "")}, {LINE("port", THUNDERBOLT)}},
    };
    check(rows, COUNT_OF(rows));
}

TEST(the_longest_pattern_gives_a_reason_that_fits_a_message)
{
    struct arena arena = {0};
    char pattern[INIFILE_LINE_MAX - sizeof "=wifi"] = "";
    memset(pattern, '*', sizeof pattern - 1);
    struct msg_link link =
        judge(&(struct row){"", {ON("eth0", NIC)}, {LINE(pattern, WIFI)}}, &arena);
    assert_string_equal(link.kind, "wifi");
    assert_in_range(strlen(link.why), 1, LIMIT_REASON);
    arena_free(&arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_device_gives_the_kind_and_a_name_never_does),
        cmocka_unit_test(only_a_foreign_wireguard_tunnel_needs_tls),
        cmocka_unit_test(a_title_beats_the_device),
        cmocka_unit_test(a_title_does_not_overrule_a_radio_or_make_a_card_a_bridged_cable),
        cmocka_unit_test(an_open_vswitch_bridge_follows_the_cards_of_the_datapath),
        cmocka_unit_test(a_bridge_is_thunderbolt_only_if_every_member_is),
        cmocka_unit_test(the_most_specific_line_of_the_config_wins),
        cmocka_unit_test(the_longest_pattern_gives_a_reason_that_fits_a_message),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
