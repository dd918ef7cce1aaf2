/* Finds the SA that a datagram is for, and calls the handler of its exchange. */
#pragma once

#include "services/mesh/ike/state.h"

/* Returns the peer whose status may have changed, or NULL. */
struct ike_peer_state *dispatch_datagram(struct ike *ike, const struct tunnel_path *path,
                                         struct cursor datagram);
