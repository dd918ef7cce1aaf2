/* What `doctor` finds about the mesh. No I/O. */
#pragma once

#include "cli/debug/diagnosis.h"
#include "lib/config/meshconfig.h"

/* The mesh is enabled but not ready. `tun_error` is the errno of opening /dev/net/tun, or 0. */
void meshcheck_service(struct diagnosis *found, const struct msg_member *member, int tun_error);
/* `known` is discovery's word on the same peer; NULL for a router, or without discovery. */
void meshcheck_peer(struct diagnosis *found, const struct msg_mesh_peer *peer,
                    const struct msg_peer *known);
void meshcheck_forwarding(struct diagnosis *found, const struct msg_mesh_status *status);
void meshcheck_policies(struct diagnosis *found, const struct msg_mesh_routes *routes);
