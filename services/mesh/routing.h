/* From the config, the tunnels and Babel to the dataplane's table and the host's routes. */
#pragma once

#include "services/mesh/state.h"

enum routing_source {
    ROUTING_LOCAL,
    ROUTING_CONFIG,
    ROUTING_SELECTOR,
    ROUTING_BABEL,
};

struct routing_entry {
    struct forward_route route;
    enum routing_source source;
    const struct member *via;        /* NULL for our own, and for a held prefix */
    const struct babel_route *babel; /* with ROUTING_BABEL */
    bool selected; /* by its source; an earlier entry for the same prefixes wins */
    bool taken;    /* this node wants its own traffic to go that way */
};

/* Every route that is known, in the order of their sources. `entry` is valid during the call. */
void routing_each_entry(const struct mesh *mesh,
                        void (*visit)(void *context, const struct routing_entry *entry),
                        void *context);
/* What is known of the entry that is selected for exactly the prefixes of `route`; zeros for none.
 */
struct routing_choice {
    bool found, taken;
    struct address owner; /* the prefix of the node whose own address it is, or of family 0 */
};
struct routing_choice routing_find(const struct mesh *mesh, const struct forward_route *route);
/* Whether a connected subnet keeps the host's packets for `to` out of the mesh. */
bool routing_is_shadowed(const struct mesh *mesh, const struct subnet *to);
/* The policy with its hops as SIDs. If a hop has none, it drops, and `unknown` names that hop. */
struct forward_policy routing_resolve(const struct mesh *mesh,
                                      const struct meshconfig_policy *policy, const char **unknown);

/* Tells Babel what this node announces. */
void routing_originate(struct mesh *mesh);
/* The dataplane gets its table even if the host fails. */
bool routing_apply(struct mesh *mesh, struct error *error);
