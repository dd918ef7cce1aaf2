/* A network interface as the system describes it, before it is given a kind. */
#pragma once

#include "lib/base/address.h"

/* The title that gives a port the kind thunderbolt. */
#define DEVICE_CABLE_TITLE "Thunderbolt Bridge"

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
