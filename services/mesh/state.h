/* The state of a running mesh, which the files of this folder share. For the loop's thread only. */
#pragma once

#include "lib/daemon/workqueue.h"
#include "lib/node/peers.h"
#include "proto/overlay.h"
#include "services/mesh/babel/babel.h"
#include "services/mesh/host.h"
#include "services/mesh/ike/ike.h"
#include "services/mesh/nat/nat.h"
#include "services/mesh/probe.h"

/* A config that the mesh has accepted, with the keys that it names. */
struct mesh_settings {
    struct config *config;
    uint8_t router_keys[LIMIT_ROUTERS][OVERLAY_KEY_SIZE];
};

/* A member is a paired node or a foreign router. This is what the peers and the config say of it,
 * and is valid until the next peer_table_update. */
struct member_info {
    const char *name;
    const struct msg_peer *peer;            /* either this */
    const struct meshconfig_router *router; /* or this */
    bool has_key;
    struct ike_peer identity;
    struct subnet prefix; /* of a paired node that has a key; else of family 0 */
    struct meshconfig_endpoint endpoint;
    uint64_t hash; /* of its port, endpoint and addresses */
};

struct member {
    unsigned tunnel;
    struct member_info info;

    /* A copy of IKE's status; `changed` when that copy is out of date. */
    bool changed;
    enum ike_state state;
    uint64_t sessions;
    struct tunnel_path path; /* the last that worked over UDP; of port 0 if none has */
    struct tunnel_selectors local, remote;

    int64_t holds_path_until; /* it was moved on purpose, and does not follow the peer's packets */

    struct subnet ipv4; /* the address that it last claimed and that was taken; else of family 0 */

    /* For tcp_fallback.c. */
    int64_t try_udp_at, try_udp_ms;

    /* For redial.c. */
    unsigned dials; /* since the tunnel last worked */
    int64_t dial_at;
    struct tunnel_path answered; /* where it has just answered a probe; else of port 0 */
    int64_t answered_until;
    struct lookup *lookup; /* under way */
    struct address resolved[4];
    size_t resolved_count;
    char problem[ERROR_TEXT_MAX]; /* why there was nowhere to dial */
};

struct peer_table {
    struct member *at[TUNNELS_MAX];   /* NULL where there is none */
    struct member *list[TUNNELS_MAX]; /* paired nodes, then foreign routers */
    size_t count;
    struct arena arena;
};

/* The UDP ports that search_ports.c holds. */
struct mesh_ports {
    uint16_t first; /* of NAT_SEARCH_PORTS in a row, or 0 */
    uint16_t kept[32];
    size_t kept_count;
};

struct mesh {
    struct loop *loop;
    const struct mesh_settings *settings;
    struct subnet prefix;
    struct peer_table members;
    struct host *host; /* outlives the mesh */
    struct dataplane *plane;
    const struct forward_table *table; /* the one that the dataplane has now */
    struct probe *probe;
    struct ike *ike;
    struct babel *babel;
    struct nat *nat;
    struct search_ports *search_ports;
    struct mesh_ports ports;
    struct port_mapping *mapping;
    struct workqueue *lookups;
    char tcp_problem[LIMIT_REASON]; /* why it does not listen for TCP */
    bool routes_are_stale, tick_wanted, closing;
    int64_t ticked_at;
    loop_fn *tick;   /* does whatever is due */
    loop_fn *broken; /* the TUN was deleted; gets `context` */
    void *context;
};

static inline const struct meshconfig *mesh_config(const struct mesh *mesh)
{
    return &mesh->settings->config->mesh;
}

static inline void mesh_tick_soon(struct mesh *mesh)
{
    mesh->tick_wanted = true;
    if (!mesh->closing)
        loop_after(mesh->loop, 0, mesh->tick, mesh);
}
