/* A running mesh: it joins IKE, Babel and the dataplane to each other, to the config and to the
 * host. For the loop's thread only. */
#pragma once

#include "lib/daemon/daemon.h"
#include "lib/daemon/workqueue.h"
#include "services/mesh/babel/babel.h"
#include "services/mesh/dataplane/dataplane.h"
#include "services/mesh/host.h"
#include "services/mesh/ike/ike.h"
#include "services/mesh/members.h"
#include "services/mesh/probe.h"
#include "services/mesh/settings.h"

struct mesh {
    struct loop *loop;
    const struct settings *settings;
    struct subnet prefix;
    struct members members;
    struct host *host; /* outlives the mesh */
    struct dataplane *plane;
    const struct forward_table *table; /* the one that the plane has now */
    struct probe *probe;
    struct ike *ike;
    struct babel *babel;
    struct workqueue *lookups;
    bool routes_are_stale, closing;
    loop_fn *broken;
    void *context;
};

/* `settings` must hold until the next mesh_update. `broken` asks for the mesh to be closed. */
struct mesh *mesh_open(struct daemon *daemon, struct host *host, const struct settings *settings,
                       const struct peers *peers, loop_fn *broken, void *context,
                       struct error *error);
/* Leaves the host's rules, so that steered traffic cannot leak before the next mesh_open. */
void mesh_close(struct mesh *mesh);
/* Takes new settings, of the same port and interface, and new peers. Tunnels that these leave as
 * they were stay up. */
void mesh_update(struct mesh *mesh, const struct settings *settings, const struct peers *peers);
/* The host's links have changed, so a dial that failed may now succeed. */
void mesh_redial(struct mesh *mesh);
/* Times the way to each relayed node, unless its figure is younger than `age_ms`. */
void mesh_measure(struct mesh *mesh, int64_t age_ms);
/* Has whatever is due done soon. */
void mesh_wake(struct mesh *mesh);

static inline const struct meshconfig *mesh_config(const struct mesh *mesh)
{
    return &mesh->settings->config->mesh;
}
