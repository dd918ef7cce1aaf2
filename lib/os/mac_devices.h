/* Turns what Darwin says of its interfaces into devices. No I/O, so every system builds and tests
 * it; darwin/links.c gathers the facts. */
#pragma once

#include "lib/os/device.h"
#include "lib/os/hardware_ports.h"

/* xnu's IFT_ numbers, from net/if_types.h. */
enum mac_type {
    MAC_TYPE_OTHER = 0x01,
    MAC_TYPE_ETHERNET = 0x06,
    MAC_TYPE_LOOPBACK = 0x18,
    MAC_TYPE_VLAN = 0x87,
    MAC_TYPE_BOND = 0x88,
    MAC_TYPE_BRIDGE = 0xd1,
};

/* xnu's IFRTYPE_SUBFAMILY_ numbers, from net/if_private.h. */
enum mac_subfamily {
    MAC_SUBFAMILY_ANY = 0, /* or the kernel did not say */
    MAC_SUBFAMILY_USB = 1,
    MAC_SUBFAMILY_BLUETOOTH = 2,
    MAC_SUBFAMILY_WIFI = 3,
    MAC_SUBFAMILY_THUNDERBOLT = 4,
    MAC_SUBFAMILY_COPROCESSOR = 6,
    MAC_SUBFAMILY_MANAGEMENT = 12,
};

struct mac_address {
    struct address address; /* a link-local one may hold its scope in bytes 2 and 3 */
    struct blob mask;       /* trailing zeros may be left out */
    bool unusable;          /* tentative or duplicated, for example */
};

struct mac_interface {
    const char *name;
    unsigned index;
    unsigned type, subfamily;
    bool running;    /* IFF_UP and IFF_RUNNING, which are set without a cable too */
    bool no_carrier; /* it has a media status, and that is inactive */
    struct mac_address *addresses;
    size_t address_count;
    const char **members; /* of a bridge */
    size_t member_count;
    bool members_unknown; /* the kernel did not list them */
};

/* The devices are in the same order, and share the interfaces' names and the ports' titles. */
struct devices mac_devices(const struct mac_interface *interfaces, size_t count,
                           const struct hardware_ports *ports, struct arena *arena);
