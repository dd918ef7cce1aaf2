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

/* The peer's mesh address, which is derived from its mesh key, then its advertised endpoints.
 * Trying the first costs nothing while the mesh does not reach the peer: connecting fails at once.
 */
struct reachability_endpoints {
    struct msg_endpoint items[LIMIT_ADDRESSES + 1];
    size_t count;
    struct address_text overlay; /* the first item points here */
};
void reachability_list(const struct msg_peer *peer, struct reachability_endpoints *out);

/* `link` is one of the view's. `own_port` tells this node from another on the same machine. */
bool reachability_possible(const struct msg_view *view, uint16_t own_port,
                           const struct msg_link *link,
                           const struct reachability_endpoint *endpoint);

/* How likely an address is to be on a link, likeliest first. A link-local address fits every link,
 * but is seldom on one of another kind than the peer gave. */
enum reachability_evidence {
    REACHABILITY_SUBNET,
    REACHABILITY_SAME_KIND,
    REACHABILITY_GUESS,
};

enum reachability_evidence reachability_evidence(enum wire ours,
                                                 const struct reachability_endpoint *endpoint);
