/* What a child's traffic selectors mean for routing. No I/O. */
#pragma once

#include "services/mesh/common/tunnel.h"

/* Whether they let all of that family through. */
bool selectors_take_all(const struct tunnel_selectors *selectors, int family);
/* Visits the fewest subnets that make up the selector's addresses: 256 at most. */
void selectors_each_subnet(const struct tunnel_selector *selector,
                           void (*visit)(void *context, const struct subnet *subnet),
                           void *context);
