/* Which of a peer's addresses are worth trying through which of our links. No I/O. */
#pragma once

#include "lib/address.h"
#include "proto/messages.h"
#include "proto/wire.h"

struct reach_endpoint {
    struct address address;
    uint16_t port;
    enum wire wire; /* as the peer says */
};

/* False if the address is malformed. */
bool reach_parse(const struct msg_endpoint *endpoint, uint16_t port, struct reach_endpoint *out);

/* The peer's endpoints, after the address that follows from its mesh key. That one needs no word
 * from the peer, and costs nothing while the mesh does not reach it: a connection fails at once. */
struct reach_endpoints {
    struct msg_endpoint items[LIMIT_ADDRESSES + 1];
    size_t count;
    struct address_text overlay; /* the first item points here */
};
#define REACH_NO_MESH "the mesh does not reach it" /* the router's words for that failure */
void reach_list(const struct msg_peer *peer, struct reach_endpoints *out);

/* `link` is one of the view's. `own_port` tells this node from another on the same machine. */
bool reach_possible(const struct msg_view *view, uint16_t own_port, const struct msg_link *link,
                    const struct reach_endpoint *endpoint);

/* How much it says that an address is on-link, most first. Every link is on-link for a link-local
 * address, and between links of different kinds that is seldom the truth. */
enum reach_evidence {
    REACH_SUBNET,
    REACH_SAME_KIND,
    REACH_GUESS,
};

enum reach_evidence reach_evidence(enum wire ours, const struct reach_endpoint *endpoint);
