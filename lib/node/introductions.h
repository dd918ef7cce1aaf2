/* Peers that an introducer vouches for. docs/reach.md has the rules. */
#pragma once

#include "lib/config/config.h"
#include "lib/node/peers.h"

/* The cards that this node, as an introducer, gives to `caller`. `view` has newer addresses than
 * the peers file, but may be behind it or empty. No I/O. */
struct strings introductions_offer(const struct peers *peers, const struct peers *view,
                                   const struct msg_peer *caller, struct arena *arena);

/* All that one introducer vouches for now. */
struct introductions {
    const char *introducer; /* its key */
    struct strings cards;
    const char *own_key;
    const struct config *config; /* NULL admits no newcomer */
    struct peers removed;        /* by this node's owner */
};

/* An edit for peers_change, whose context is a struct introductions. No I/O but the log. */
peers_edit introductions_take;
