/* A steered probe has two hop limits. The outer one grows first, around a probe that expires as
 * soon as it is unwrapped; once the exit has answered, the inner one takes over. */
#include "services/mesh/trace.h"

#include <string.h>
#include <strings.h>

#include "lib/base/clock.h"
#include "services/mesh/forward/srh.h"
#include "services/mesh/forward/table.h"
#include "services/mesh/peer_table.h"
#include "services/mesh/report.h"
#include "services/mesh/routing.h"

#define HOPS_MAX 128
#define TRIES 2
#define SILENT_HOPS_MAX 3
#define TIMEOUT_MS 1000 /* on top of twice the last round trip */
#define DURATION_MS 30000
#define FAR_HOP_LIMIT 64

/* What the tables say will become of this host's packets to an address, and why. Each text is NULL
 * where it does not apply. Nothing points into the mesh, which may be reloaded while a trace runs.
 */
struct route_lookup {
    struct address from, to;
    bool is_own; /* `to` is this node */
    const char *why;
    const char *problem; /* why the packets do not leave this node */
    const char *route;   /* under a policy, the one to its first segment */
    const char *first_hop;
    const char *policy_name, *exit;
    struct forward_policy policy; /* with `policy_name` */
};

static bool find_target(const struct mesh *mesh, const char *text, struct address *out,
                        struct error *error)
{
    if (address_parse(text, out))
        return true;
    const struct member *member = peer_table_by_name(&mesh->members, text);
    const struct address *node = member ? &member->info.prefix.address : &mesh->prefix.address;
    if (!member && strcasecmp(text, mesh->settings->config->name) != 0)
        return error_set(error, FAULT_USAGE, "'%s' is neither a paired node nor an address", text);
    if (member && member->info.router)
        return error_set(error, FAULT_USAGE, "%s is a foreign router; give one of its addresses",
                         text);
    if (!node->family)
        return error_set(error, FAULT_UNREACHABLE,
                         "the mesh key of %s is not known; is the mesh enabled there?", text);
    *out = overlay_address(node, OVERLAY_HOST);
    return true;
}

static bool find_ends(const struct mesh *mesh, const struct msg_trace_query *query,
                      struct route_lookup *lookup, struct error *error)
{
    struct address *from = &lookup->from, *to = &lookup->to;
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

static const char *describe_route(const struct route_lookup *lookup,
                                  const struct forward_route *route, struct arena *arena)
{
    const char *source = route->from.prefix ? report_subnet(&route->from, arena) : NULL;
    return arena_format(arena, "the route to %s%s%s through %s", lookup->route,
                        source ? " from " : "", source ? source : "", lookup->first_hop);
}

static const char *connected_note(const struct route_lookup *lookup, const struct mesh *mesh)
{
    struct subnet to = address_as_subnet(&lookup->to);
    return routing_is_shadowed(mesh, &to)
               ? "; but this host has a connected route, which wins for its own packets"
               : "";
}

static void explain_policy(struct route_lookup *lookup, const struct mesh *mesh,
                           const struct forward_reason *reason, struct arena *arena)
{
    const struct meshconfig_policy *policy = &mesh_config(mesh)->policies[reason->policy_index];
    const char *path = "", *unknown;
    for (size_t i = 0; i <= policy->via_count; i++)
        path = arena_format(arena, "%s%s%s", path, i ? " > " : "", meshconfig_hop(policy, i));
    lookup->policy = *reason->policy;
    lookup->policy_name = arena_text(arena, policy->name);
    lookup->exit = arena_text(arena, policy->exit);
    lookup->why =
        arena_format(arena, "policy %s steers packets from %s to %s along %s", policy->name,
                     report_subnet(&policy->from, arena), report_subnet(&policy->to, arena), path);
    routing_resolve(mesh, policy, &unknown);
    if (unknown)
        lookup->problem = arena_format(
            arena, "dropped here: %s is not paired, or its mesh key is unknown", unknown);
    else if (!lookup->first_hop)
        lookup->problem = "dropped here: there is no route to the first segment";
    else
        lookup->why = arena_format(arena, "%s, starting on %s%s", lookup->why,
                                   describe_route(lookup, &reason->route, arena),
                                   connected_note(lookup, mesh));
}

static void explain_route(struct route_lookup *lookup, const struct mesh *mesh,
                          const struct forward_reason *reason, struct arena *arena)
{
    if (!lookup->first_hop) {
        bool ours = reason->route.port == FORWARD_HOST;
        lookup->why = ours             ? "this node announces that prefix"
                      : reason->routed ? "its route has just been lost, or its tunnel is down"
                                       : "no policy and no route matches";
        lookup->problem = ours ? "it does not enter the mesh" : "the mesh has no route to it";
        return;
    }
    const char *note = routing_find(mesh, &reason->route).taken ? connected_note(lookup, mesh)
                       : overlay_contains(&lookup->to)
                           ? "; but that node is not paired with this one"
                       : mesh_config(mesh)->accept_routes
                           ? "; this host's own packets do not, since it cannot route by source"
                           : "; this host's own packets do not, since accept_routes is off";
    lookup->why = arena_format(arena, "no policy matches, so it takes %s%s",
                               describe_route(lookup, &reason->route, arena), note);
}

/* Fails if the query names no two addresses that the mesh could route between. */
static bool look_up_route(struct route_lookup *lookup, const struct mesh *mesh,
                          const struct msg_trace_query *query, struct arena *arena,
                          struct error *error)
{
    *lookup = (struct route_lookup){0};
    if (!find_ends(mesh, query, lookup, error))
        return false;
    const struct address *to = &lookup->to;
    struct forward_reason reason = forward_table_explain(mesh->table, &lookup->from, to);
    if (reason.routed)
        lookup->route = report_subnet(&reason.route.to, arena);
    if (reason.route.port < TUNNELS_MAX && mesh->members.at[reason.route.port])
        lookup->first_hop = arena_text(arena, mesh->members.at[reason.route.port]->info.name);
    lookup->is_own = reason.routed && table_owns(mesh->table, bits_of(to), to->family == AF_INET6);
    if (lookup->is_own)
        lookup->why = "it is this node's own address";
    else if (reason.policy)
        explain_policy(lookup, mesh, &reason, arena);
    else
        explain_route(lookup, mesh, &reason, arena);
    return true;
}

/* Lives in the call's arena. */
struct trace {
    struct mesh *mesh;
    struct call *call;
    struct arena *arena;
    struct route_lookup lookup;
    struct msg_trace reply;
    struct probe_request request;
    bool wrapped;        /* the outer hop limit is the one that grows */
    bool is_final_probe; /* the probe is meant to go all the way */
    unsigned tries, silent_hops;
    int64_t deadline;
    double last_rtt_ms;
    const char *last_name;
};

static const char *name_hop(const struct trace *trace, const struct probe_result *result)
{
    struct address who = result->from;
    if (who.family == AF_INET && result->answer.node)
        who = bits_address((struct bits){result->answer.node, OVERLAY_HOST}, true);
    struct forward_route own = {.to = address_as_subnet(&who), .from.address.family = who.family};
    struct address owner = routing_find(trace->mesh, &own).owner;
    if (owner.family)
        who = overlay_address(&owner, OVERLAY_HOST);
    const char *name = report_name(trace->mesh, &who, trace->arena);
    if (strcmp(name, address_format(&who).text) != 0)
        return arena_text(trace->arena, name);
    /* A foreign router may answer from any address, but we know who the first hop and the exit are.
     */
    if (!trace->reply.hops.count && trace->lookup.first_hop)
        return trace->lookup.first_hop;
    bool at_exit = trace->wrapped && !result->answer.wrapped && !trace->silent_hops;
    return at_exit ? trace->lookup.exit : name;
}

static void finish(struct trace *trace, const char *problem)
{
    trace->reply.reached = !problem;
    trace->reply.problem = problem;
    call_reply(trace->call, &trace->reply);
}

static void finish_unanswered(struct trace *trace)
{
    const struct probe_request *request = &trace->request;
    bool returns =
        forward_table_port(trace->mesh->table, &request->to, &request->from) == FORWARD_HOST;
    finish(trace, arena_format(trace->arena, "nothing answers beyond %s%s", trace->last_name,
                               returns ? "" : "; the mesh has no route back to that source"));
}

static void on_result(void *context, const struct probe_result *result);

static void send_probe(struct trace *trace)
{
    int64_t left = trace->deadline - clock_ms(),
            wait = TIMEOUT_MS + 2 * (int64_t)trace->last_rtt_ms;
    trace->request.timeout_ms = wait < left ? wait : left;
    trace->tries++;
    if (left <= 0 || trace->reply.hops.count == HOPS_MAX)
        finish(trace, "the path is too long or too slow to trace to its end");
    else if (!probe_send(trace->mesh->probe, &trace->request, on_result, trace))
        call_fail(trace->call, &(struct error){.fault = FAULT_FAILED,
                                               .text = "too many traces are running; try again"});
}

static void probe_next_hop(struct trace *trace)
{
    if (trace->wrapped)
        trace->request.outer_hop_limit++;
    else
        trace->request.hop_limit++;
    trace->tries = 0;
    send_probe(trace);
}

static void on_silence(struct trace *trace)
{
    if (trace->tries < TRIES) {
        send_probe(trace);
        return;
    }
    if (trace->is_final_probe) {
        finish_unanswered(trace);
        return;
    }
    trace->reply.hops.items[trace->reply.hops.count++] = (struct msg_trace_hop){.answer = "silent"};
    if (++trace->silent_hops == SILENT_HOPS_MAX) {
        trace->is_final_probe = true;
        trace->wrapped = false;
        trace->request.outer_hop_limit = SRH_HOP_LIMIT;
        trace->request.hop_limit = FAR_HOP_LIMIT;
    }
    probe_next_hop(trace);
}

static void on_answer(struct trace *trace, const struct probe_result *result)
{
    enum icmp_kind kind = result->answer.kind;
    const char *name = name_hop(trace, result);
    struct msg_trace_hop *hop = &trace->reply.hops.items[trace->reply.hops.count++];
    *hop = (struct msg_trace_hop){name, report_address(&result->from, trace->arena), result->rtt_ms,
                                  "passed"};
    if (kind == ICMP_KIND_REPLY) {
        hop->answer = "reached";
        finish(trace, NULL);
    } else if (kind == ICMP_KIND_NO_ROUTE) {
        hop->answer = "no_route";
        finish(trace, arena_format(trace->arena, "%s has no route to %s", name,
                                   result->answer.wrapped ? "the next segment" : trace->reply.to));
    } else if (kind != ICMP_KIND_EXPIRED) {
        hop->answer = "refused";
        finish(trace, arena_format(trace->arena, "%s refuses it: %s", name,
                                   kind == ICMP_KIND_PROHIBITED
                                       ? "it is no relay or no exit, or has a firewall"
                                       : "the address is no SID of the kind that it is used as"));
    } else if (trace->is_final_probe) {
        finish(trace, "the path goes round in a loop");
    } else {
        if (!result->answer.wrapped) {
            trace->wrapped = false;
            trace->request.outer_hop_limit = SRH_HOP_LIMIT;
        }
        trace->silent_hops = 0;
        trace->last_rtt_ms = result->rtt_ms;
        trace->last_name = name;
        probe_next_hop(trace);
    }
}

static void on_result(void *context, const struct probe_result *result)
{
    struct trace *trace = context;
    if (result->outcome == PROBE_ANSWERED)
        on_answer(trace, result);
    else if (result->outcome == PROBE_SILENCE)
        on_silence(trace);
    else
        call_fail(trace->call,
                  &(struct error){.fault = FAULT_DOWN, .text = "the mesh is stopping"});
}

void trace_start(struct mesh *mesh, struct call *call)
{
    struct arena *arena = call_arena(call);
    struct trace *trace = arena_alloc(arena, sizeof *trace);
    *trace = (struct trace){.mesh = mesh,
                            .call = call,
                            .arena = arena,
                            .deadline = clock_ms() + DURATION_MS,
                            .last_name = "this node"};
    struct route_lookup *lookup = &trace->lookup;
    struct error error;
    if (!look_up_route(lookup, mesh, call_request(call), arena, &error)) {
        call_fail(call, &error);
        return;
    }
    trace->reply = (struct msg_trace){
        .to = report_address(&lookup->to, arena),
        .from = report_address(&lookup->from, arena),
        .policy = lookup->policy_name,
        .route = lookup->route,
        .why = lookup->why,
        .hops.items = arena_alloc(arena, HOPS_MAX * sizeof(struct msg_trace_hop))};
    trace->wrapped = lookup->policy_name != NULL;
    trace->request = (struct probe_request){lookup->from, lookup->to, .hop_limit = 1,
                                            .policy = trace->wrapped ? &lookup->policy : NULL,
                                            .outer_hop_limit = 1};
    if (lookup->is_own || lookup->problem)
        finish(trace, lookup->problem);
    else
        send_probe(trace);
}
