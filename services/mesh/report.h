/* The replies to `mesh status` and `mesh routes`. */
#pragma once

#include "services/mesh/state.h"

struct msg_mesh_status report_status(const struct mesh *mesh, struct arena *arena);
struct msg_mesh_routes report_routes(const struct mesh *mesh, struct arena *arena);

/* "" for an address of family 0. */
const char *report_address(const struct address *address, struct arena *arena);
const char *report_subnet(const struct subnet *subnet, struct arena *arena);
/* Whose address that is: this node's name, a paired node's, or else the address itself. */
const char *report_name(const struct mesh *mesh, const struct address *address,
                        struct arena *arena);
