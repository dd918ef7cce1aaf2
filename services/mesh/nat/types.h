/* What NAT traversal and its owner tell each other. */
#pragma once

#include "services/mesh/common/tunnel.h"

#define NAT_ENDPOINTS_MAX 12 /* that a node names for itself */
#define NAT_KNOWN_MAX 16

struct nat_endpoint {
    struct address address;
    uint16_t port; /* 0 if there is none */
};

/* What lies between a node and the IPv4 internet. These numbers travel. */
enum nat_kind {
    NAT_UNKNOWN,
    NAT_NONE,
    NAT_KEEPS_PORTS,   /* one outside port, whatever the destination */
    NAT_CHANGES_PORTS, /* another port than ours, and too few peers to tell more */
    NAT_RANDOM,        /* another port for each destination */
    NAT_KINDS,
};

/* How good an underlay is, best first. These numbers travel; a path has its worse end's. */
enum nat_rank {
    NAT_RANK_THUNDERBOLT,
    NAT_RANK_ETHERNET,
    NAT_RANK_WIFI,
    NAT_RANK_PRIVATE, /* beyond a router */
    NAT_RANK_PUBLIC,
    NAT_RANK_TCP,
    NAT_RANK_FORBIDDEN,
};

/* How the last round for a tunnel that is not up ended. */
enum nat_outcome {
    NAT_UNTRIED,
    NAT_FOUND,
    NAT_OFF_HERE,
    NAT_OFF_THERE,
    NAT_UNANSWERED,
    NAT_NO_ADDRESS, /* an end does not know its outside address */
    NAT_BOTH_RANDOM,
    NAT_NO_WITNESS,
    NAT_NO_PORTS,
    NAT_SILENCE,
};

/* A tunnel as it is now. */
struct nat_tunnel {
    bool up;
    bool tcp;                /* its path says nothing about UDP */
    uint64_t sessions;       /* changes when the peer may have restarted */
    struct tunnel_path path; /* while it is up */
    unsigned via;            /* the next hop to its node, or TUNNELS_MAX */
};

/* None of these may call back into nat. */
struct nat_hooks {
    /* Through that tunnel, or if `routed` to its node by any path. */
    void (*signal)(void *context, unsigned tunnel, bool routed, const uint8_t *bytes, size_t size);
    /* A whole UDP payload. `hops` is 0, or from an opened port a hop limit. */
    void (*probe)(void *context, const struct tunnel_path *path, unsigned hops,
                  const uint8_t *bytes, size_t size);
    /* Fills in where this node listens, NAT_ENDPOINTS_MAX at most, and returns how many. */
    size_t (*own_endpoints)(void *context, struct nat_endpoint *out);
    /* The same for the paths on which that peer would be dialled, NAT_KNOWN_MAX at most. */
    size_t (*known_paths)(void *context, unsigned tunnel, struct tunnel_path *out);
    bool (*is_own)(void *context, const struct address *address);
    enum nat_rank (*rank)(void *context, const struct tunnel_path *path);
    /* Opens NAT_SEARCH_PORTS ports in a row, and returns the first, or 0. */
    uint16_t (*open_ports)(void *context);
    /* Lets a tunnel use one of them, also after close_ports. */
    bool (*keep_port)(void *context, uint16_t number);
    void (*close_ports)(void *context);
    /* The peer answers on this path: dial it there. */
    void (*dial)(void *context, unsigned tunnel, const struct tunnel_path *path);
    /* The peer answers on this path, which is better than the tunnel's. */
    void (*move)(void *context, unsigned tunnel, const struct tunnel_path *path);
    void *context;
};
