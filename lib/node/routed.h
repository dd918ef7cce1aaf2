/* Asks the routing table which link leads to each address of a peer that is beyond a router. */
#pragma once

#include "lib/node/reachability.h"

#define ROUTED_MAX 8 /* a peer chooses its addresses, and each is probed */

/* reachability_list, with `via` set. */
void routed_list(const struct msg_view *view, const struct msg_peer *peer,
                 struct reachability_endpoints *out);
