/* A running mesh: it joins IKE, Babel and the dataplane to each other, to the config and to the
 * host. For the loop's thread only. */
#pragma once

#include "lib/daemon/daemon.h"
#include "services/mesh/state.h"

/* `settings` must hold until the next mesh_update. `broken` asks for the mesh to be closed. */
struct mesh *mesh_open(struct daemon *daemon, struct host *host,
                       const struct mesh_settings *settings, const struct peers *peers,
                       loop_fn *broken, void *context, struct error *error);
/* Leaves the host's routes, so that no traffic can leak before the next mesh_open. */
void mesh_close(struct mesh *mesh);
/* If the error is for want of the privilege, adds how to grant it. Returns false. */
bool mesh_advise(struct error *error);
/* Takes new settings, of the same port and interface, and new peers. Tunnels that these leave as
 * they were stay up. */
void mesh_update(struct mesh *mesh, const struct mesh_settings *settings,
                 const struct peers *peers);
/* The host's links have changed, so a dial that failed may now succeed. */
void mesh_redial(struct mesh *mesh);
/* Measures the round trip to each relayed node, unless its figure is younger than `age_ms`. */
void mesh_measure(struct mesh *mesh, int64_t age_ms);

/* Fails with FAULT_USAGE and the line. Free the result with mesh_settings_free. */
struct mesh_settings *mesh_settings_load(const struct home *home, struct config *config,
                                         struct error *error);
void mesh_settings_free(struct mesh_settings *settings);

/* Fails, with FAULT_USAGE and the line, for a policy that names an unknown node, or this one as its
 * exit. `before` may be NULL; a name that it has is let through, since that peer may just have been
 * removed. */
bool mesh_check_policies(const struct home *home, const struct config *config,
                         const struct config *before, const struct peers *peers,
                         struct error *error);
