/* Which of a peer's addresses are worth trying through which of our links. No I/O. */
#pragma once

#include "lib/base/address.h"
#include "proto/messages.h"
#include "proto/wire.h"

struct reachability_endpoint {
    struct address address;
    uint16_t port;
    enum wire wire; /* as the peer says */
};

/* False if the address is malformed. */
bool reachability_parse(const struct msg_endpoint *endpoint, uint16_t port,
                        struct reachability_endpoint *out);

/* The peer's endpoints, after the address that follows from its mesh key. That one needs no word
 * from the peer, and costs nothing while the mesh does not reach it: a connection fails at once. */
struct reachability_endpoints {
    struct msg_endpoint items[LIMIT_ADDRESSES + 1];
    size_t count;
    struct address_text overlay; /* the first item points here */
};
#define REACHABILITY_NO_MESH "the mesh does not reach it" /* the router's words for that failure \
                                                           */
void reachability_list(const struct msg_peer *peer, struct reachability_endpoints *out);

/* `link` is one of the view's. `own_port` tells this node from another on the same machine. */
bool reachability_possible(const struct msg_view *view, uint16_t own_port,
                           const struct msg_link *link,
                           const struct reachability_endpoint *endpoint);

/* How much it says that an address is on-link, most first. Every link is on-link for a link-local
 * address, and between links of different kinds that is seldom the truth. */
enum reachability_evidence {
    REACHABILITY_SUBNET,
    REACHABILITY_SAME_KIND,
    REACHABILITY_GUESS,
};

enum reachability_evidence reachability_evidence(enum wire ours,
                                                 const struct reachability_endpoint *endpoint);
