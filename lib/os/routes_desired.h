/* Where the mesh wants the host's packets to go. */
#pragma once

#include "lib/base/address.h"
#include "lib/base/buffer.h"

struct routes_prefix {
    struct subnet to, from; /* `from` has length 0 unless the source matters */
};

struct routes_ports {
    uint16_t first, last;
};

struct routes_desired {
    const char *interface;
    uint16_t port;
    unsigned mtu;
    struct address ipv6, ipv4; /* the TUN's own; ipv4 of family 0 if there is none */
    struct subnet overlay;     /* always for the TUN */
    /* Arrays of struct routes_prefix. */
    struct buffer routed;  /* for the TUN, unless a connected subnet covers it */
    struct buffer steered; /* the same, and ahead of any longer route */
    struct buffer refused; /* unreachable, unless it is routed too */
    struct buffer local;   /* never for the TUN */
    struct buffer nodes;   /* the peers' own prefixes, which no link can take from the TUN */
    struct buffer ranges;  /* where nodes' addresses lie: here we come before any other VPN */
    struct buffer ports;   /* of struct routes_ports: UDP over IPv4 that is treated as `port` is */
    uint16_t tcp_ports[2]; /* TCP from these is too; 0 for none */
};
