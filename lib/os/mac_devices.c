#include "lib/os/mac_devices.h"

#include <string.h>

#include "lib/base/text.h"

/* Internet Sharing and virtual machines number their bridges from here. */
#define FIRST_SYSTEM_BRIDGE 100

/* Whether the name is `stem` and a number of at least `least`. Only the kernel names interfaces. */
static bool is_named(const char *name, const char *stem, uint64_t least)
{
    size_t length = strlen(stem);
    return strncmp(name, stem, length) == 0 &&
           text_number(name + length, least, UINT32_MAX, &(uint64_t){0});
}

static bool is_tunnel(const char *name)
{
    return is_named(name, "utun", 0) || is_named(name, "ipsec", 0) || is_named(name, "ppp", 0);
}

/* Every port is an enN. awdl, llw, ap, anpi, vmenet and others also call themselves Ethernet. */
static enum device_type type_of_ethernet(const struct mac_interface *interface)
{
    if (!is_named(interface->name, "en", 0))
        return DEVICE_INTERNAL;
    switch (interface->subfamily) {
    case MAC_SUBFAMILY_THUNDERBOLT:
        return DEVICE_THUNDERBOLT;
    case MAC_SUBFAMILY_WIFI:
        return DEVICE_WIRELESS;
    case MAC_SUBFAMILY_BLUETOOTH:
    case MAC_SUBFAMILY_COPROCESSOR:
    case MAC_SUBFAMILY_MANAGEMENT:
        return DEVICE_INTERNAL;
    default:
        return DEVICE_NIC;
    }
}

static enum device_type type_of(const struct mac_interface *interface)
{
    switch (interface->type) {
    case MAC_TYPE_LOOPBACK:
        return DEVICE_LOOPBACK;
    case MAC_TYPE_ETHERNET:
        return type_of_ethernet(interface);
    case MAC_TYPE_VLAN:
    case MAC_TYPE_BOND:
        return DEVICE_NIC;
    case MAC_TYPE_BRIDGE:
        if (is_named(interface->name, "bridge", FIRST_SYSTEM_BRIDGE))
            return DEVICE_INTERNAL;
        return interface->members_unknown ? DEVICE_NIC : DEVICE_GROUP;
    default:
        return is_tunnel(interface->name) ? DEVICE_TUN : DEVICE_OTHER;
    }
}

static struct subnet subnet_of(const struct mac_address *raw)
{
    struct subnet subnet = {.address = raw->address};
    if (subnet.address.family == AF_INET6 && address_is_link_local(&subnet.address))
        memset(subnet.address.bytes + 2, 0, 2);
    while (subnet.prefix < 8 * address_size(&subnet.address) &&
           subnet.prefix < 8 * raw->mask.size &&
           raw->mask.data[subnet.prefix / 8] & 0x80 >> subnet.prefix % 8)
        subnet.prefix++;
    return subnet;
}

static struct device device_of(const struct mac_interface *interface, struct arena *arena)
{
    struct device device = {
        .name = interface->name,
        .index = interface->index,
        .type = type_of(interface),
        .up = interface->running && !interface->no_carrier,
        .addresses = arena_alloc(arena, interface->address_count * sizeof *device.addresses)};
    for (size_t i = 0; i < interface->address_count && device.address_count < LIMIT_ADDRESSES;
         i++) {
        if (!interface->addresses[i].unusable)
            device.addresses[device.address_count++] = subnet_of(&interface->addresses[i]);
    }
    return device;
}

static struct device *find(const struct devices *devices, const char *name)
{
    for (size_t i = 0; i < devices->count; i++) {
        if (strcmp(devices->items[i].name, name) == 0)
            return &devices->items[i];
    }
    return NULL;
}

/* Unlike on Linux, a member's own addresses still work. So the members of a system bridge stay in
 * use, and a stopped bridge lets go of a member that has an address. A cable that is bridged to
 * something unknown, or to the system's guests, has a third party: it counts as a network card. */
static void join(const struct devices *devices, const struct mac_interface *facts,
                 struct device *bridge)
{
    bool shared = bridge->type != DEVICE_GROUP;
    for (size_t i = 0; i < facts->member_count; i++)
        shared = shared || !find(devices, facts->members[i]);
    for (size_t i = 0; i < facts->member_count; i++) {
        struct device *member = find(devices, facts->members[i]);
        if (!member || (!facts->running && member->address_count))
            continue;
        if (bridge->type == DEVICE_GROUP)
            member->master = bridge->index;
        if (shared && (member->type == DEVICE_THUNDERBOLT || member->type == DEVICE_GROUP))
            member->type = DEVICE_NIC;
    }
}

/* A title may tell Wi-Fi from Ethernet, but only the kernel can say that a port is a cable. */
static const char *title_of(const struct device *device, const struct hardware_ports *ports)
{
    const char *title = hardware_ports_title(ports, device->name);
    if (device->type == DEVICE_NIC)
        return strcmp(title, DEVICE_CABLE_TITLE) == 0 ? "" : title;
    bool is_port = device->type == DEVICE_THUNDERBOLT || device->type == DEVICE_WIRELESS ||
                   device->type == DEVICE_GROUP;
    return is_port ? title : "";
}

struct devices mac_devices(const struct mac_interface *interfaces, size_t count,
                           const struct hardware_ports *ports, struct arena *arena)
{
    struct devices devices = {arena_alloc(arena, count * sizeof *devices.items), count};
    for (size_t i = 0; i < count; i++)
        devices.items[i] = device_of(&interfaces[i], arena);
    for (size_t i = 0; i < count; i++)
        join(&devices, &interfaces[i], &devices.items[i]);
    for (size_t i = 0; i < count; i++)
        devices.items[i].title = title_of(&devices.items[i], ports);
    return devices;
}
