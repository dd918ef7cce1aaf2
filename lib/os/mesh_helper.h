/* What the mesh may ask of fourwire-mesh-helper, which is root for it on macOS. Each request is one
 * message, and is answered by an int: 0 or an errno. No I/O. */
#pragma once

#include "lib/os/bsd_route.h"

#define MESH_HELPER_SOCKET "/var/run/fourwire-mesh.sock"
#define MESH_HELPER_VERSION 1
#define MESH_HELPER_CHANGES 128

enum mesh_helper_action {
    MESH_HELPER_LOCK,      /* any request takes the lock, or fails with EALREADY */
    MESH_HELPER_OPEN_TUN,  /* the answer brings the descriptor */
    MESH_HELPER_CLOSE_TUN, /* as when the connection ends */
    MESH_HELPER_ADDRESSES,
    MESH_HELPER_ROUTES,     /* one failure does not stop the rest */
    MESH_HELPER_FORWARDING, /* until the connection ends */
};

struct mesh_helper_request {
    uint32_t version, action;
    uint32_t unit; /* N + 1 for utunN, or 0 for the first that is free */
    uint32_t mtu;
    struct address ipv6, ipv4; /* ipv4 of family 0 for none */
    uint8_t forward_ipv4, forward_ipv6;
    uint32_t change_count;
    struct bsd_route_change changes[MESH_HELPER_CHANGES];
};

/* 0 if root may do it, else an errno. `table` is the routing table, of struct bsd_route. */
int mesh_helper_check(const struct mesh_helper_request *request, const struct buffer *table);
/* The `unit` for an interface's name; 0 if that is no utunN. */
uint32_t mesh_helper_unit(const char *name);
