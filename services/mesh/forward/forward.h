/* The step between tunnels: where one IP packet goes next, and what is done to it on the way. No
 * I/O. A table never changes once made, so threads share it. */
#pragma once

#include "services/mesh/common/tunnel.h"

/* Where a packet comes from or goes to: a tunnel, or one of these. */
#define FORWARD_HOST TUNNELS_MAX          /* the TUN */
#define FORWARD_SERVICE (TUNNELS_MAX + 1) /* this process: Babel, and probes */
#define FORWARD_DROP (TUNNELS_MAX + 2)
#define FORWARD_SLOW (TUNNELS_MAX + 3) /* pass it to forward_slow */

#define FORWARD_SEGMENTS_MAX (LIMIT_WAYPOINTS + 1)
#define FORWARD_HEADROOM (64 + 16 * FORWARD_SEGMENTS_MAX)

enum forward_drop {
    FORWARD_MALFORMED,
    FORWARD_NO_ROUTE,
    FORWARD_HOP_LIMIT,
    FORWARD_TOO_BIG,
    FORWARD_FORBIDDEN, /* we are no relay or no exit, or the sender may not address the host or a
                          SID */
    FORWARD_FRAGMENTS,
    FORWARD_SPOOFED, /* from an address that the sender cannot have */
    FORWARD_SCOPE,   /* link-local or multicast, which every host sends: no sign of trouble */
    FORWARD_DROPS,
};

struct forward_route {
    struct subnet to, from; /* `from` has length 0 unless the route is source-specific */
    unsigned port;          /* a tunnel, FORWARD_HOST for what we announce, or FORWARD_DROP */
    bool for_others; /* not accepted: the host does not hear its addresses, and prefers any other
                        route */
};

struct forward_policy {
    struct subnet from, to;
    struct address segments[FORWARD_SEGMENTS_MAX]; /* in travel order; the last is the exit's */
    size_t segment_count;                          /* 0 drops all that it matches */
    bool foreign_exit; /* it does not reassemble; implied by a SID outside OVERLAY_SPACE */
};

struct forward_plan {
    struct address node;    /* this node's prefix */
    struct address ipv4;    /* family 0 if there is none */
    struct subnet reserved; /* IPv4 addresses that only nodes have */
    bool relay, exit, accept_routes;
    const bool *routers; /* for each tunnel, whether a foreign router is at its end; or NULL */
    const struct forward_route *routes; /* of two for the same prefixes, the first holds */
    size_t route_count;
    const struct forward_policy *policies; /* the first that matches holds */
    size_t policy_count;
};

struct forward_table;
/* Copies the plan. */
struct forward_table *forward_table_new(const struct forward_plan *plan);
void forward_table_free(struct forward_table *table);

/* Where the routes alone send a packet between two addresses of one family. */
unsigned forward_table_port(const struct forward_table *table, const struct address *from,
                            const struct address *to);

/* The tunnel by which a steered packet leaves for that SID, or FORWARD_DROP. */
unsigned forward_table_segment_port(const struct forward_table *table, const struct address *sid);

/* What would become of the host's packets between two addresses of one family. */
struct forward_reason {
    const struct forward_policy *policy; /* the table's copy, or NULL */
    size_t policy_index;                 /* in the plan */
    bool routed;
    struct forward_route route; /* if `routed`; under a policy, the way to its first segment */
};
struct forward_reason forward_table_explain(const struct forward_table *table,
                                            const struct address *from, const struct address *to);

/* FORWARD_HEADROOM bytes before `data` may be written. The checksums are complete. */
struct forward_packet {
    uint8_t *data;
    size_t size;
};

struct forward_verdict {
    unsigned port;
    enum forward_drop drop; /* with FORWARD_DROP */
    bool untouched;         /* so the other segments of its TCP burst may follow it unasked */
};

/* Works in place, and allocates nothing. A packet for a tunnel is TUNNEL_MTU at most. With
 * FORWARD_SLOW the packet is as it came. */
struct forward_verdict forward_step(const struct forward_table *table, unsigned from,
                                    struct forward_packet *packet);

/* What the slow path remembers: fragments, and the rate of ICMP errors. Safe from any thread. */
struct forward_memory;
struct forward_memory *forward_memory_new(void);
void forward_memory_free(struct forward_memory *memory);

/* Makes ICMP errors and fragments, and reassembles. `emit` gets each resulting packet, valid during
 * the call, and each drop. */
typedef void forward_emit(void *context, struct forward_verdict verdict,
                          const struct forward_packet *packet);
void forward_slow(struct forward_memory *memory, const struct forward_table *table, unsigned from,
                  struct forward_packet *packet, int64_t now_ms, forward_emit *emit, void *context);

const char *forward_drop_name(enum forward_drop drop);
