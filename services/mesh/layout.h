/* The routes and rules that bring a host's packets to the TUN, and keep the underlay out of it. No
 * I/O. docs/mesh.md lists them. */
#pragma once

#include "lib/config/meshconfig.h"
#include "lib/os/routes.h"

#define LAYOUT_TABLE 13000
#define LAYOUT_STEERED_TABLE 13001

struct layout_wish {
    struct address ipv6, ipv4; /* the TUN's own; ipv4 of family 0 if there is none */
    /* Arrays of struct meshconfig_prefix. */
    struct buffer routed;  /* for the TUN */
    struct buffer steered; /* for the TUN and nowhere else, even while the TUN is gone */
    struct buffer local;   /* never for the TUN */
    struct buffer nodes;   /* the peers' prefixes, which no link can take from the TUN */
};

struct layout_tun {
    const char *name;
    unsigned index;
    uint16_t port;
};

/* Appends to the routes and rules of `out`. `connected` is as in struct routes_state. */
void layout_plan(const struct layout_wish *wish, const struct layout_tun *tun,
                 const struct buffer *connected, struct routes_state *out);
/* Whether a connected route wins over the whole of `to`. */
bool layout_is_shadowed(const struct subnet *to, const struct buffer *connected);
void layout_wish_free(struct layout_wish *wish);
