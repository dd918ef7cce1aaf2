/* What the tables say will become of this host's packets to an address, and why: the part of
 * `mesh trace` that sends nothing. */
#pragma once

#include "services/mesh/mesh.h"

/* Each text is NULL where it does not apply. Nothing points into the mesh, which may be reloaded
 * while a trace runs. */
struct course {
    struct address from, to;
    bool is_own; /* `to` is this node */
    const char *why;
    const char *obstacle; /* why the packets do not leave this node */
    const char *route;    /* under a policy, the one to its first segment */
    const char *first_hop;
    const char *policy_name, *exit;
    struct forward_policy policy; /* with `policy_name` */
};

/* Fails if the query names no two addresses that the mesh could route between. */
bool course_plot(struct course *course, const struct mesh *mesh,
                 const struct msg_trace_query *query, struct arena *arena, struct error *error);
