/* Whole Macs, from what the kernel and networksetup say to each link's kind. The machines are
 * invented, in the shape of published listings. */
#include "tests/unit/unit.h"

#include "lib/base/memory.h"
#include "lib/node/links.h"
#include "lib/os/mac_devices.h"

#define PORT(title, device) \
    "\nHardware Port: " title "\nDevice: " device "\nEthernet Address: 02:00:5e:10:00:01\n"
#define VLANS "\nVLAN Configurations\n===================\n"

enum state {
    LIVE,
    UNPLUGGED,
    STOPPED
};

struct row {
    const char *kind; /* that it should get */
    const char *name;
    unsigned type, subfamily;
    enum state state;
    const char *addresses[3];
    const char *members[5];
};

#define ROW(kind_, name_, ...)                        \
    {                                                 \
        .kind = (kind_), .name = (name_), __VA_ARGS__ \
    }
#define EN(subfamily_) .type = MAC_TYPE_ETHERNET, .subfamily = MAC_SUBFAMILY_##subfamily_
#define BRIDGE(...) .type = MAC_TYPE_BRIDGE, .members = {__VA_ARGS__}
#define AT(...) .addresses = {__VA_ARGS__}
#define UTUN(...) .type = MAC_TYPE_OTHER, AT(__VA_ARGS__)
#define IDLE .state = UNPLUGGED
#define EVERY_MAC                                                                   \
    ROW("unknown", "lo0", .type = MAC_TYPE_LOOPBACK, AT("127.0.0.1/8", "::1/128")), \
        ROW("unknown", "gif0", .type = 0x37, .state = STOPPED),                     \
        ROW("unknown", "stf0", .type = 0x39, .state = STOPPED),                     \
        ROW("ignore", "awdl0", EN(WIFI), AT("fe80::a1/64")),                        \
        ROW("ignore", "llw0", EN(WIFI), AT("fe80::a1/64")),                         \
        ROW("unknown", "utun0", UTUN("fe80::b0/64"))

static struct arena arena;
static struct config config;

/* As the kernel gives it: the mask ends at its last byte that is not zero. */
static struct mac_address raw_address(const char *text)
{
    struct subnet subnet;
    assert_true(address_parse_subnet(text, &subnet));
    size_t size = (subnet.prefix + 7) / 8;
    uint8_t *mask = arena_alloc(&arena, size);
    for (unsigned bit = 0; bit < subnet.prefix; bit++)
        mask[bit / 8] |= 0x80 >> bit % 8;
    return (struct mac_address){.address = subnet.address, .mask = {mask, size}};
}

static struct mac_interface facts_of(const struct row *row, unsigned index)
{
    struct mac_interface facts = {
        .name = row->name,
        .index = index,
        .type = row->type,
        .subfamily = row->subfamily,
        .running = row->state != STOPPED,
        .no_carrier = row->state == UNPLUGGED,
        .addresses = arena_alloc(&arena, COUNT_OF(row->addresses) * sizeof(struct mac_address)),
        .members = (const char **)row->members};
    for (size_t i = 0; i < COUNT_OF(row->addresses) && row->addresses[i]; i++)
        facts.addresses[facts.address_count++] = raw_address(row->addresses[i]);
    while (row->members[facts.member_count])
        facts.member_count++;
    return facts;
}

static struct links classify(const struct mac_interface *facts, size_t count, const char *listing)
{
    struct hardware_ports ports = hardware_ports_parse(listing, strlen(listing), &arena);
    struct devices devices = mac_devices(facts, count, &ports, &arena);
    return links_classify(&config, &devices, &arena);
}

static const struct msg_link *link_named(struct links links, const char *name)
{
    for (size_t i = 0; i < links.count; i++) {
        if (strcmp(links.items[i].interface, name) == 0)
            return &links.items[i];
    }
    fail_msg("there is no link %s", name);
    return NULL;
}

static struct links check_rows(const struct row *rows, size_t count, const char *listing)
{
    struct mac_interface *facts = arena_alloc(&arena, count * sizeof *facts);
    for (size_t i = 0; i < count; i++)
        facts[i] = facts_of(&rows[i], (unsigned)i + 1);
    struct links links = classify(facts, count, listing);
    for (size_t i = 0; i < count; i++) {
        const struct msg_link *link = link_named(links, rows[i].name);
        if (strcmp(link->kind, rows[i].kind) != 0)
            fail_msg("%s is %s (%s), not %s", link->interface, link->kind, link->why, rows[i].kind);
        assert_int_equal(link->up, rows[i].state == LIVE);
    }
    return links;
}

#define check(rows, listing) check_rows(rows, COUNT_OF(rows), listing)

TEST(an_apple_silicon_laptop_with_a_cable_and_tailscale)
{
    static const struct row mac[] = {
        EVERY_MAC,
        ROW("ignore", "anpi0", EN(MANAGEMENT), AT("fe80::c0/64")),
        ROW("ignore", "anpi1", EN(USB), IDLE),
        ROW("ethernet", "en3", EN(USB), IDLE),
        ROW("ignore", "en1", EN(THUNDERBOLT)),
        ROW("ignore", "en2", EN(THUNDERBOLT), IDLE),
        ROW("thunderbolt", "bridge0", BRIDGE("en1", "en2"), AT("fe80:c::7/64", "169.254.8.9/16")),
        ROW("ignore", "ap1", EN(WIFI), IDLE),
        ROW("wifi", "en0", EN(WIFI), AT("192.168.4.20/22")),
        ROW("tailnet", "utun4", UTUN("fe80::b4/64", "100.90.1.2/32", "fd7a:115c:a1e0::12/48")),
    };
    struct links links =
        check(mac, PORT("Ethernet Adapter (en3)", "en3") PORT("Thunderbolt Bridge", "bridge0")
                       PORT("Wi-Fi", "en0") PORT("Thunderbolt 1", "en1")
                           PORT("Thunderbolt 2", "en2") VLANS);
    assert_string_equal(links.items[0].interface, "bridge0");
    assert_string_equal(links.items[0].addresses.items[0], "fe80::7/64");
    assert_string_equal(links.items[0].addresses.items[1], "169.254.8.9/16");
    assert_string_equal(link_named(links, "en0")->addresses.items[0], "192.168.4.20/22");
    assert_false(link_named(links, "utun4")->needs_tls);
    /* The kernel is enough, if networksetup does not answer. */
    check(mac, "");
}

TEST(an_intel_laptop_with_a_t2_chip_a_phone_and_a_company_vpn)
{
    static const struct row mac[] = {
        EVERY_MAC,
        ROW("unknown", "XHC20", .type = MAC_TYPE_OTHER, .state = STOPPED),
        ROW("ignore", "en5", EN(COPROCESSOR), AT("fe80::aede:48ff:fe00:1122/64")),
        ROW("wifi", "en0", EN(WIFI), AT("10.0.0.8/24")),
        ROW("ignore", "p2p0", EN(WIFI), IDLE),
        ROW("ignore", "en6", EN(BLUETOOTH), IDLE),
        ROW("ethernet", "en7", EN(USB), AT("172.20.10.2/28")),
        ROW("ignore", "en1", EN(THUNDERBOLT), IDLE),
        ROW("ignore", "en2", EN(THUNDERBOLT), IDLE),
        ROW("ignore", "en3", EN(THUNDERBOLT), IDLE),
        ROW("ignore", "en4", EN(THUNDERBOLT), IDLE),
        ROW("thunderbolt", "bridge0", BRIDGE("en1", "en2", "en3", "en4"), IDLE),
        ROW("unknown", "utun2", UTUN("100.96.0.5/32", "fd7a:115c:a1e1::5/64")),
        ROW("unknown", "ipsec0", UTUN("fd7a:115c:a1e0::5/64")),
    };
    check(mac,
          PORT("Wi-Fi", "en0") PORT("iPhone USB", "en7") PORT("Bluetooth PAN", "en6")
              PORT("Thunderbolt 1", "en1") PORT("Thunderbolt 2", "en2") PORT("Thunderbolt 3", "en3")
                  PORT("Thunderbolt 4", "en4") PORT("Thunderbolt Bridge", "bridge0") VLANS);
}

TEST(a_mini_whose_bridge_has_its_ethernet_port_too)
{
    static const struct row mac[] = {
        EVERY_MAC,
        ROW("ignore", "en0", EN(ANY)),
        ROW("wifi", "en1", EN(WIFI), IDLE),
        ROW("ignore", "en2", EN(THUNDERBOLT)),
        ROW("ignore", "en3", EN(THUNDERBOLT), IDLE),
        ROW("ethernet", "bridge0", BRIDGE("en2", "en3", "en0"), AT("192.168.1.30/24")),
    };
    check(mac, PORT("Ethernet", "en0") PORT("Wi-Fi", "en1") PORT("Thunderbolt Bridge", "bridge0")
                   PORT("Thunderbolt 1", "en2") PORT("Thunderbolt 2", "en3") VLANS);
}

TEST(a_studio_with_virtual_machines_and_internet_sharing)
{
    static const struct row mac[] = {
        EVERY_MAC,
        ROW("ethernet", "en0", EN(ANY), AT("10.1.0.4/16")),
        ROW("ignore", "vmenet0", EN(ANY)),
        ROW("ignore", "vmenet1", EN(ANY)),
        ROW("ignore", "vmenet2", EN(ANY)),
        ROW("ignore", "bridge100", BRIDGE("vmenet0"), AT("192.168.64.1/24")),
        ROW("ignore", "bridge101", BRIDGE("en0", "vmenet1")),
        ROW("ethernet", "en2", EN(THUNDERBOLT), AT("169.254.3.3/16")),
        ROW("ignore", "bridge102", BRIDGE("en2", "vmenet2")),
        ROW("ethernet", "en3", EN(THUNDERBOLT)),
        ROW("ignore", "bridge103", BRIDGE("en3"), AT("192.168.2.1/24")),
    };
    check(mac, PORT("Ethernet", "en0") PORT("Thunderbolt 1", "en2") PORT("Thunderbolt 2", "en3")
                   PORT("Ethernet", "bridge100") VLANS);
}

TEST(a_mac_pro_with_cards_a_bond_and_a_vlan)
{
    static const struct row mac[] = {
        EVERY_MAC,
        ROW("ethernet", "en0", EN(ANY)),
        ROW("ethernet", "en1", EN(ANY)),
        ROW("ethernet", "bond0", .type = MAC_TYPE_BOND, AT("10.9.0.2/24")),
        ROW("ethernet", "vlan0", .type = MAC_TYPE_VLAN, .subfamily = MAC_SUBFAMILY_THUNDERBOLT),
        ROW("ethernet", "en12", EN(ANY), AT("10.10.10.2/24")),
        ROW("ethernet", "en37", EN(USB), AT("169.254.77.1/16")),
    };
    check(mac, PORT("Ethernet 1", "en0") PORT("Ethernet 2", "en1")
                   PORT("Thunderbolt Ethernet Slot 2", "en12") PORT("RTL8156B", "en37") VLANS
          "\nUser Defined Name: Storage\nParent Device: en0\n"
          "Device (\"Hardware\" Port): vlan0\nTag: 20\n");
}

TEST(a_cluster_node_that_has_stopped_its_bridge_to_use_each_cable_alone)
{
    static const struct row mac[] = {
        ROW("thunderbolt", "en2", EN(THUNDERBOLT), AT("192.168.0.1/30")),
        ROW("ignore", "en3", EN(THUNDERBOLT), IDLE),
        ROW("thunderbolt", "en4", EN(THUNDERBOLT), AT("192.168.0.5/30")),
        ROW("thunderbolt", "bridge0", BRIDGE("en2", "en3"), .state = STOPPED),
    };
    check(mac, PORT("Thunderbolt 1", "en2") PORT("Thunderbolt 2", "en3")
                   PORT("Thunderbolt 3", "en4") PORT("Thunderbolt Bridge", "bridge0") VLANS);
}

TEST(a_mac_in_another_language)
{
    static const struct row mac[] = {
        ROW("wifi", "en0", EN(WIFI)),
        ROW("wifi", "en8", EN(USB)),
        ROW("ignore", "en1", EN(THUNDERBOLT)),
        ROW("ignore", "en2", EN(THUNDERBOLT)),
        ROW("thunderbolt", "bridge0", BRIDGE("en1", "en2")),
    };
    check(mac, PORT("WLAN", "en0") PORT("802.11ac WLAN Adapter", "en8")
                   PORT("Thunderbolt-Anschluss 1", "en1") PORT("雷雳 2", "en2")
                       PORT("雷雳网桥", "bridge0") VLANS);
}

TEST(no_title_proves_a_cable_against_the_kernel)
{
    static const struct row mac[] = {
        ROW("ignore", "en1", EN(ANY)),
        ROW("ignore", "en2", EN(THUNDERBOLT)),
        ROW("ethernet", "bridge0", BRIDGE("en1", "en2")),
        ROW("ethernet", "en3", EN(USB)),
        ROW("wifi", "en4", EN(WIFI)),
        ROW("unknown", "utun1", UTUN("10.8.0.2/32")),
        ROW("ignore", "awdl0", EN(WIFI)),
        ROW("ignore", "en5", EN(THUNDERBOLT)),
        ROW("ethernet", "bridge1", BRIDGE("en5", "en99")),
        ROW("ignore", "en6", EN(USB)),
        ROW("ethernet", "bridge2", BRIDGE("en6")),
    };
#define CABLE(device) PORT("Thunderbolt Bridge", device)
    check(mac, PORT("Thunderbolt 1", "en1") PORT("Thunderbolt 2", "en2") CABLE("bridge0") CABLE(
                   "en3") CABLE("en4") CABLE("utun1") CABLE("awdl0") CABLE("bridge1") CABLE("en6"));
}

TEST(a_bridge_whose_members_cannot_be_read_is_ethernet)
{
    struct mac_interface bridge = {.name = "bridge0", .index = 1, .type = MAC_TYPE_BRIDGE};
    bridge.members_unknown = true;
    assert_string_equal(classify(&bridge, 1, CABLE("bridge0")).items->kind, "ethernet");
}

TEST(the_mesh_is_the_utun_with_a_node_address)
{
    struct row mac[] = {
        ROW("mesh", "utun5", UTUN("fe80::b5/64", "fdf4:1:2:3::1/128")),
        ROW("unknown", "utun1", UTUN("fdf4:9a1b:2c3d:4e5f:a:b:c:d/64")),
        ROW("unknown", "utun2", UTUN("fd00:1:2:3::1/64")),
    };
    config.mesh = (struct meshconfig){.enabled = true, .interface = "utun2"};
    check(mac, "");
    config.mesh.enabled = false;
    mac[0].kind = "unknown";
    check(mac, "");
}

TEST(an_address_that_cannot_be_used_yet_is_left_out)
{
    static const struct row row = ROW("", "en0", EN(ANY), AT("fe80::1/64", "10.0.0.1/0"));
    struct mac_interface facts = facts_of(&row, 1);
    facts.addresses[0].unusable = true;
    const struct msg_link *link = classify(&facts, 1, "").items;
    assert_int_equal(link->addresses.count, 1);
    assert_string_equal(link->addresses.items[0], "10.0.0.1/0");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_apple_silicon_laptop_with_a_cable_and_tailscale),
        cmocka_unit_test(an_intel_laptop_with_a_t2_chip_a_phone_and_a_company_vpn),
        cmocka_unit_test(a_mini_whose_bridge_has_its_ethernet_port_too),
        cmocka_unit_test(a_studio_with_virtual_machines_and_internet_sharing),
        cmocka_unit_test(a_mac_pro_with_cards_a_bond_and_a_vlan),
        cmocka_unit_test(a_cluster_node_that_has_stopped_its_bridge_to_use_each_cable_alone),
        cmocka_unit_test(a_mac_in_another_language),
        cmocka_unit_test(no_title_proves_a_cable_against_the_kernel),
        cmocka_unit_test(a_bridge_whose_members_cannot_be_read_is_ethernet),
        cmocka_unit_test(the_mesh_is_the_utun_with_a_node_address),
        cmocka_unit_test(an_address_that_cannot_be_used_yet_is_left_out),
    };
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    arena_free(&arena);
    return failed;
}
