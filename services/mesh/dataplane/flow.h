/* Which flow an IP packet belongs to, and whether traffic selectors cover it. No I/O. */
#pragma once

#include "services/mesh/common/tunnel.h"

/* The same for all packets of a flow. `seed` keeps others from choosing collisions. */
uint32_t flow_hash(const uint8_t *packet, size_t size, uint64_t seed);

/* Whether a packet lies within an SA's selectors (RFC 4301 4.4.1.1, 5.2). */
bool flow_is_selected(const uint8_t *packet, size_t size, const struct tunnel_selectors *sources,
                      const struct tunnel_selectors *destinations);
