/* The system's network interfaces as it describes them, before any is given a kind. */
#pragma once

#include "lib/base/address.h"
#include "lib/base/arena.h"
#include "lib/base/error.h"

/* The title that gives a port the kind thunderbolt. */
#define LINKS_CABLE_TITLE "Thunderbolt Bridge"

enum device_type {
    DEVICE_OTHER,
    DEVICE_LOOPBACK,
    DEVICE_THUNDERBOLT,
    DEVICE_WIRELESS,
    DEVICE_NIC,     /* or a VLAN on one */
    DEVICE_VIRTUAL, /* a container's end of a virtual cable, or the host's */
    DEVICE_GROUP,   /* a bridge or a bond */
    DEVICE_TUN,
    DEVICE_WIREGUARD,
    DEVICE_SWITCH,   /* Open vSwitch's: a bridge, or the datapath that is its cards' master */
    DEVICE_INTERNAL, /* one that macOS keeps for itself, as for AirDrop or Internet Sharing */
};

struct device {
    const char *name;
    const char *title; /* "" if it has none */
    unsigned index;
    unsigned master; /* the index of the device that it is a member of, or 0 */
    enum device_type type;
    bool up;                  /* and it has a carrier */
    struct subnet *addresses; /* the first LIMIT_ADDRESSES that can be used now */
    size_t address_count;
};

/* The first LIMIT_LINKS. */
struct devices {
    struct device *items;
    size_t count;
};

bool links_scan(struct devices *out, struct arena *arena, struct error *error);

/* A descriptor that is readable when a device or an address may have changed, or -1. Clear it,
 * then scan: the events' contents are not used, so none can be missed. Open one for the life of the
 * process. */
int links_watch_open(struct error *error);
/* False if no event was about a device or an address. */
bool links_watch_clear(int watch);
