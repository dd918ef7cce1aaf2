/* For a system with no routing rule that could keep the mesh's UDP out of tunnels. */
#pragma once

#include "lib/base/address.h"

/* The interface that must carry datagrams for `to`, 0 for any, or -1 if none may. `heard_on` is the
 * index of a struct udp_path. Any thread may call it. */
typedef int udp_egress_fn(const struct address *to, unsigned heard_on);
/* Call it before anything is sent. */
void udp_egress_set(udp_egress_fn *choose);
