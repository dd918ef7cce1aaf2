#include "services/mesh/course.h"

#include <strings.h>

#include "services/mesh/forward/ipview.h"
#include "services/mesh/forward/table.h"
#include "services/mesh/report.h"
#include "services/mesh/routing.h"

static bool find_target(const struct mesh *mesh, const char *text, struct address *out,
                        struct error *error)
{
    if (address_parse(text, out))
        return true;
    const struct member *member = members_by_name(&mesh->members, text);
    const struct address *node = member ? &member->facts.prefix.address : &mesh->prefix.address;
    if (!member && strcasecmp(text, mesh->settings->config->name) != 0)
        return error_set(error, FAULT_USAGE, "'%s' is neither a paired node nor an address", text);
    if (member && member->facts.router)
        return error_set(error, FAULT_USAGE, "%s is a foreign router; give one of its addresses",
                         text);
    if (!node->family)
        return error_set(error, FAULT_UNREACHABLE,
                         "the mesh key of %s is not known; is the mesh enabled there?", text);
    *out = overlay_address(node, OVERLAY_HOST);
    return true;
}

static bool find_ends(const struct mesh *mesh, const struct msg_trace_query *query,
                      struct course *course, struct error *error)
{
    struct address *from = &course->from, *to = &course->to;
    if (!find_target(mesh, query->to, to, error))
        return false;
    *from = to->family == AF_INET ? mesh_config(mesh)->ipv4
                                  : overlay_address(&mesh->prefix.address, OVERLAY_HOST);
    if (*query->from && (!address_parse(query->from, from) || from->family != to->family))
        return error_set(error, FAULT_USAGE, "the source '%s' is not an %s address", query->from,
                         to->family == AF_INET ? "IPv4" : "IPv6");
    if (!from->family)
        return error_set(error, FAULT_USAGE,
                         "this node has no IPv4 address; set `address` in [mesh], or give --from");
    bool ipv6 = to->family == AF_INET6;
    if (ipview_scope(bits_of(to), ipv6) != IPVIEW_GLOBAL ||
        ipview_scope(bits_of(from), ipv6) != IPVIEW_GLOBAL)
        return error_set(error, FAULT_USAGE,
                         "the mesh routes no link-local, multicast or loopback address");
    return true;
}

static const char *describe_route(const struct course *course, const struct forward_route *route,
                                  struct arena *arena)
{
    const char *source = route->from.prefix ? report_subnet(&route->from, arena) : NULL;
    return arena_format(arena, "the route to %s%s%s through %s", course->route,
                        source ? " from " : "", source ? source : "", course->first_hop);
}

static const char *shadow_note(const struct course *course, const struct mesh *mesh)
{
    struct subnet to = address_as_subnet(&course->to);
    return routes_is_connected(host_routes(mesh->host), &to)
               ? "; but this host has a connected route, which wins for its own packets"
               : "";
}

static void explain_policy(struct course *course, const struct mesh *mesh,
                           const struct forward_reason *reason, struct arena *arena)
{
    const struct meshconfig_policy *policy = &mesh_config(mesh)->policies[reason->policy_index];
    const char *path = "", *unknown;
    for (size_t i = 0; i <= policy->via_count; i++)
        path = arena_format(arena, "%s%s%s", path, i ? " > " : "", meshconfig_hop(policy, i));
    course->policy = *reason->policy;
    course->policy_name = arena_text(arena, policy->name);
    course->exit = arena_text(arena, policy->exit);
    course->why =
        arena_format(arena, "policy %s steers packets from %s to %s along %s", policy->name,
                     report_subnet(&policy->from, arena), report_subnet(&policy->to, arena), path);
    routing_resolve(mesh, policy, &unknown);
    if (unknown)
        course->obstacle = arena_format(
            arena, "dropped here: %s is not paired, or its mesh key is unknown", unknown);
    else if (!course->first_hop)
        course->obstacle = "dropped here: there is no route to the first segment";
    else
        course->why =
            arena_format(arena, "%s, starting on %s%s", course->why,
                         describe_route(course, &reason->route, arena), shadow_note(course, mesh));
}

static void explain_route(struct course *course, const struct mesh *mesh,
                          const struct forward_reason *reason, struct arena *arena)
{
    if (!course->first_hop) {
        bool ours = reason->route.port == FORWARD_HOST;
        course->why = ours             ? "this node announces that prefix"
                      : reason->routed ? "its route has just been lost, or its tunnel is down"
                                       : "no policy and no route matches";
        course->obstacle = ours ? "it does not enter the mesh" : "the mesh has no route to it";
        return;
    }
    const char *note = routing_find(mesh, &reason->route).taken ? shadow_note(course, mesh)
                       : overlay_contains(&course->to)
                           ? "; but that node is not paired with this one"
                           : "; this host's own packets do not, since accept_routes is off";
    course->why = arena_format(arena, "no policy matches, so it takes %s%s",
                               describe_route(course, &reason->route, arena), note);
}

bool course_plot(struct course *course, const struct mesh *mesh,
                 const struct msg_trace_query *query, struct arena *arena, struct error *error)
{
    *course = (struct course){0};
    if (!find_ends(mesh, query, course, error))
        return false;
    const struct address *to = &course->to;
    struct forward_reason reason = forward_table_explain(mesh->table, &course->from, to);
    if (reason.routed)
        course->route = report_subnet(&reason.route.to, arena);
    if (reason.route.port < TUNNELS_MAX && mesh->members.at[reason.route.port])
        course->first_hop = arena_text(arena, mesh->members.at[reason.route.port]->facts.name);
    course->is_own = reason.routed && table_owns(mesh->table, bits_of(to), to->family == AF_INET6);
    if (course->is_own)
        course->why = "it is this node's own address";
    else if (reason.policy)
        explain_policy(course, mesh, &reason, arena);
    else
        explain_route(course, mesh, &reason, arena);
    return true;
}
