/* The values that the files of this folder and their callers pass around. */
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

/* FORWARD_HEADROOM bytes before `data` may be written. The checksums are complete. */
struct forward_packet {
    uint8_t *data;
    size_t size;
};
