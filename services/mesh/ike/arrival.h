/* Takes a datagram from anyone to the SA and the handler that it is for. */
#pragma once

#include "services/mesh/ike/state.h"

/* Returns the party whose status may have changed, or NULL. */
struct party *arrival_take(struct ike *ike, const struct tunnel_path *path, struct cursor datagram);
