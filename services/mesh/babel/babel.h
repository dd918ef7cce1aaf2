/* Babel (RFC 8966, 9616, 9229, 9079) with one point-to-point link for each tunnel. No I/O: packets
 * and the time go in, and packets, routes and the next deadline come out. Times are microseconds.
 * For one thread. */
#pragma once

#include "services/mesh/babel/types.h"

struct babel;

/* A node's own addresses go out under a router id that is the 64 bits of its prefix, and the
 * subnets that it announces under a second one. So a receiver can tell them apart, also across
 * routers that know nothing of this. */
struct babel_origin {
    struct babel_prefix prefix;
    bool own;
};

struct babel_route {
    struct babel_prefix prefix;
    struct address node; /* the prefix of the node that it comes from; family 0 if foreign */
    bool own;            /* that node sent it as an address of its own */
    uint64_t router_id;
    unsigned tunnel;
    uint16_t metric, seqno;
    bool selected, feasible;
    /* Lost a moment ago: drop its packets, or a shorter prefix could loop them (RFC 8966 3.5.4). */
    bool held;
};

struct babel_link {
    bool heard;          /* the neighbour speaks Babel, and is not overdue */
    double rtt_ms, loss; /* rtt_ms is negative until measured; loss, of round trips, is 0 to 1 */
    uint16_t cost;
};

/* `node` is this node's prefix. `seed` feeds the jitter and the first Hello numbers. */
struct babel *babel_new(const struct address *node, uint64_t seed, const struct babel_hooks *hooks,
                        int64_t now);
/* Retracts everything first. */
void babel_free(struct babel *babel);
/* Replaces what this node originates. Without `relay` it passes on no one else's routes. */
void babel_originate(struct babel *babel, const struct babel_origin *origins, size_t count,
                     bool relay, int64_t now);

/* Calling it for a link that is up says that the neighbour may have restarted. */
void babel_link_up(struct babel *babel, unsigned tunnel, int64_t now);
void babel_link_down(struct babel *babel, unsigned tunnel, int64_t now);
/* About once a second: the bytes through the tunnel so far, both ways together. With it, a transfer
 * does not drive its route away by the queue that it builds. */
void babel_link_traffic(struct babel *babel, unsigned tunnel, uint64_t bytes, int64_t now);
/* Any packet that came through the tunnel, at `arrived`. All but Babel's are ignored. */
void babel_receive(struct babel *babel, unsigned tunnel, const uint8_t *packet, size_t size,
                   int64_t arrived, int64_t now);
/* Does what is due, and returns when to call again. Call it after each of the others too. */
int64_t babel_tick(struct babel *babel, int64_t now);

/* Every route that was learned, selected or not, and one for each held prefix. */
void babel_each_route(const struct babel *babel,
                      void (*visit)(void *context, const struct babel_route *route), void *context);
struct babel_link babel_link(const struct babel *babel, unsigned tunnel);
