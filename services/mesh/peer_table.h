/* The paired nodes and foreign routers, indexed by the number of their tunnel. */
#pragma once

#include "services/mesh/state.h"

/* Makes the members those of `peers` and of the mesh's settings. One whose key and identities are
 * unchanged keeps its tunnel. The settings before must still be valid. */
void peer_table_update(struct mesh *mesh, const struct peers *peers);
void peer_table_free(struct peer_table *members);

/* NULL if there is none. A name is taken in any letter case. */
const struct member *peer_table_by_name(const struct peer_table *members, const char *name);
const struct member *peer_table_by_address(const struct peer_table *members,
                                           const struct address *address);
