/* Which of a peer's addresses are worth trying through which of our links. No I/O. */
#pragma once

#include "lib/base/address.h"
#include "proto/messages.h"
#include "proto/wire.h"

struct reachability_endpoint {
    struct address address;
    uint16_t port;
    enum wire wire; /* as the peer says */
    bool earlier;   /* the peer has no such link up now */
    bool named;     /* a user gave it, so it may be public */
    unsigned via;   /* the link that leads to it through a router, or 0: see routed.h */
};

/* False if the address is malformed. */
bool reachability_parse(const struct msg_endpoint *endpoint, uint16_t port,
                        struct reachability_endpoint *out);

/* The peer's mesh address, which is derived from its mesh key, then its advertised endpoints.
 * Trying the first costs nothing while the mesh does not reach the peer: connecting fails at once.
 */
struct reachability_endpoints {
    struct reachability_endpoint items[LIMIT_ADDRESSES + 1];
    size_t count;
};
void reachability_list(const struct msg_peer *peer, struct reachability_endpoints *out);

/* Whether it is on none of our links, and is worth trying through a router. */
bool reachability_needs_router(const struct msg_view *view,
                               const struct reachability_endpoint *endpoint);
/* The index of the link in use that has this address of ours, or 0. */
unsigned reachability_link_with(const struct msg_view *view, const struct address *own);
bool reachability_is_on_link(const struct msg_link *link, const struct address *address);

/* `link` is one of the view's. `own_port` tells this node from another on the same machine. */
bool reachability_possible(const struct msg_view *view, uint16_t own_port,
                           const struct msg_link *link,
                           const struct reachability_endpoint *endpoint);

/* How likely an address is to be on a link, likeliest first. A link-local address fits every link,
 * but is seldom on one of another kind than the peer gave. */
enum reachability_evidence {
    REACHABILITY_SUBNET,
    REACHABILITY_SAME_KIND,
    REACHABILITY_ROUTED,
    REACHABILITY_GUESS,
};

enum reachability_evidence reachability_evidence(enum wire ours,
                                                 const struct reachability_endpoint *endpoint);
