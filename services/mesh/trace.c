/* A steered probe has two hop limits. The outer one grows first, around a probe that expires as
 * soon as it is unwrapped; once the exit has answered, the inner one takes over. */
#include "services/mesh/trace.h"

#include <string.h>
#include <strings.h>

#include "lib/clock.h"
#include "services/mesh/forward/srh.h"
#include "services/mesh/forward/table.h"
#include "services/mesh/probe.h"
#include "services/mesh/report.h"
#include "services/mesh/routing.h"

#define HOPS_MAX 128
#define TRIES 2
#define SILENT_HOPS_MAX 3
#define PATIENCE_MS 1000 /* on top of twice the last round trip */
#define DURATION_MS 30000
#define FAR_HOP_LIMIT 64

/* Lives in the call's arena. */
struct trace {
    struct mesh *mesh;
    struct call *call;
    struct arena *arena;
    struct msg_trace reply;
    struct probe_request request;
    struct forward_policy policy;
    const char *first_hop, *exit; /* their names, or NULL */
    bool wrapped;                 /* the outer hop limit is the one that grows */
    bool last_chance;             /* the probe is meant to go all the way */
    unsigned tries, silent_hops;
    int64_t deadline;
    double last_rtt_ms;
    const char *last_name;
};

static const char *address_text(const struct trace *trace, const struct address *address)
{
    return arena_text(trace->arena, address_format(address).text);
}

static const char *subnet_text(const struct trace *trace, const struct subnet *subnet)
{
    return arena_text(trace->arena, address_format_subnet(subnet).text);
}

static bool same_subnet(const struct subnet *a, const struct subnet *b)
{
    return a->prefix == b->prefix && (!a->prefix || address_subnet_within(a, b));
}

struct search {
    struct forward_route route;
    bool found, taken;
    struct address node; /* whose own address it is, or of family 0 */
};

static void consider(void *context, const struct routing_way *way)
{
    struct search *search = context;
    const struct forward_route *wanted = &search->route;
    if (search->found || !way->selected ||
        way->route.to.address.family != wanted->to.address.family ||
        !same_subnet(&way->route.to, &wanted->to) || !same_subnet(&way->route.from, &wanted->from))
        return;
    search->found = true;
    search->taken = way->taken;
    if (way->babel && way->babel->own)
        search->node = way->babel->node;
}

static struct search find_way(const struct trace *trace, struct forward_route route)
{
    struct search search = {.route = route};
    routing_each_way(trace->mesh, consider, &search);
    return search;
}

static const char *name_hop(const struct trace *trace, const struct probe_result *result)
{
    struct address who = result->from;
    if (who.family == AF_INET && result->answer.node)
        who = bits_address((struct bits){result->answer.node, OVERLAY_HOST}, true);
    struct search own = find_way(trace, (struct forward_route){.to = address_as_subnet(&who)});
    if (own.node.family)
        who = overlay_address(&own.node, OVERLAY_HOST);
    const char *name = report_name(trace->mesh, &who, trace->arena);
    if (strcmp(name, address_format(&who).text) != 0)
        return arena_text(trace->arena, name);
    /* A kernel answers from any of its addresses, but these two places tell who it is. */
    if (!trace->reply.hops.count && trace->first_hop)
        return trace->first_hop;
    bool at_exit = trace->wrapped && !result->answer.wrapped && !trace->silent_hops;
    return at_exit ? trace->exit : name;
}

static void finish(struct trace *trace, const char *problem)
{
    trace->reply.reached = !problem;
    trace->reply.problem = problem;
    call_reply(trace->call, &trace->reply);
}

static void give_up(struct trace *trace)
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
            wait = PATIENCE_MS + 2 * (int64_t)trace->last_rtt_ms;
    trace->request.timeout_ms = wait < left ? wait : left;
    trace->tries++;
    if (left <= 0 || trace->reply.hops.count == HOPS_MAX)
        finish(trace, "the path is too long or too slow to trace to its end");
    else if (!probe_send(trace->mesh->probe, &trace->request, on_result, trace))
        call_fail(trace->call, &(struct error){.fault = FAULT_FAILED,
                                               .text = "too many traces are running; try again"});
}

static void go_further(struct trace *trace)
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
    if (trace->last_chance) {
        give_up(trace);
        return;
    }
    trace->reply.hops.items[trace->reply.hops.count++] = (struct msg_trace_hop){.answer = "silent"};
    if (++trace->silent_hops == SILENT_HOPS_MAX) {
        trace->last_chance = true;
        trace->wrapped = false;
        trace->request.outer_hop_limit = SRH_HOP_LIMIT;
        trace->request.hop_limit = FAR_HOP_LIMIT;
    }
    go_further(trace);
}

static void on_answer(struct trace *trace, const struct probe_result *result)
{
    enum icmp_kind kind = result->answer.kind;
    const char *name = name_hop(trace, result);
    struct msg_trace_hop *hop = &trace->reply.hops.items[trace->reply.hops.count++];
    *hop =
        (struct msg_trace_hop){name, address_text(trace, &result->from), result->rtt_ms, "passed"};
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
    } else if (trace->last_chance) {
        finish(trace, "the path goes round in a loop");
    } else {
        if (!result->answer.wrapped) {
            trace->wrapped = false;
            trace->request.outer_hop_limit = SRH_HOP_LIMIT;
        }
        trace->silent_hops = 0;
        trace->last_rtt_ms = result->rtt_ms;
        trace->last_name = name;
        go_further(trace);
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
                      struct probe_request *request, struct error *error)
{
    struct address *from = &request->from, *to = &request->to;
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

static const char *describe_route(struct trace *trace, const struct forward_reason *reason)
{
    const struct forward_route *route = &reason->route;
    const char *source = route->from.prefix ? subnet_text(trace, &route->from) : NULL;
    return arena_format(trace->arena, "the route to %s%s%s through %s", trace->reply.route,
                        source ? " from " : "", source ? source : "", trace->first_hop);
}

static const char *shadow_note(const struct trace *trace)
{
    struct subnet to = address_as_subnet(&trace->request.to);
    return host_is_shadowed(trace->mesh->host, &to)
               ? "; but this host has a connected route, which wins for its own packets"
               : "";
}

/* Each of these two fills in why, and returns what keeps probes from being sent, or NULL. */
static const char *explain_policy(struct trace *trace, const struct forward_reason *reason)
{
    const struct meshconfig_policy *policy =
        &mesh_config(trace->mesh)->policies[reason->policy_index];
    const char *path = "", *unknown;
    for (size_t i = 0; i <= policy->via_count; i++) {
        trace->exit = arena_text(trace->arena, settings_hop(policy, i));
        path = arena_format(trace->arena, "%s%s%s", path, i ? " > " : "", trace->exit);
    }
    trace->reply.policy = arena_text(trace->arena, policy->name);
    trace->reply.why =
        arena_format(trace->arena, "policy %s steers packets from %s to %s along %s", policy->name,
                     subnet_text(trace, &policy->from), subnet_text(trace, &policy->to), path);
    routing_resolve(trace->mesh, policy, &unknown);
    if (unknown)
        return arena_format(trace->arena,
                            "dropped here: %s is not paired, or its mesh key is unknown", unknown);
    if (!trace->first_hop)
        return "dropped here: there is no route to the first segment";
    trace->reply.why = arena_format(trace->arena, "%s, starting on %s%s", trace->reply.why,
                                    describe_route(trace, reason), shadow_note(trace));
    trace->policy = *reason->policy;
    trace->request.policy = &trace->policy;
    trace->wrapped = true;
    return NULL;
}

static const char *explain_route(struct trace *trace, const struct forward_reason *reason)
{
    if (!trace->first_hop) {
        bool ours = reason->route.port == FORWARD_HOST;
        trace->reply.why = ours             ? "this node announces that prefix"
                           : reason->routed ? "its route has just been lost, or its tunnel is down"
                                            : "no policy and no route matches";
        return ours ? "it does not enter the mesh" : "the mesh has no route to it";
    }
    const char *note = find_way(trace, reason->route).taken
                           ? shadow_note(trace)
                           : "; this host's own packets do not, since accept_routes is off";
    trace->reply.why = arena_format(trace->arena, "no policy matches, so it takes %s%s",
                                    describe_route(trace, reason), note);
    return NULL;
}

void trace_start(struct mesh *mesh, struct call *call)
{
    struct arena *arena = call_arena(call);
    struct trace *trace = arena_alloc(arena, sizeof *trace);
    *trace = (struct trace){.mesh = mesh,
                            .call = call,
                            .arena = arena,
                            .reply.hops.items =
                                arena_alloc(arena, HOPS_MAX * sizeof(struct msg_trace_hop)),
                            .request = {.hop_limit = 1, .outer_hop_limit = 1},
                            .deadline = clock_ms() + DURATION_MS,
                            .last_name = "this node"};
    const struct address *from = &trace->request.from, *to = &trace->request.to;
    struct error error;
    if (!find_ends(mesh, call_request(call), &trace->request, &error)) {
        call_fail(call, &error);
        return;
    }
    trace->reply.to = address_text(trace, to);
    trace->reply.from = address_text(trace, from);
    struct forward_reason reason = forward_table_explain(mesh->table, from, to);
    if (reason.routed)
        trace->reply.route = subnet_text(trace, &reason.route.to);
    if (reason.route.port < TUNNELS_MAX && mesh->members.at[reason.route.port])
        trace->first_hop = arena_text(arena, mesh->members.at[reason.route.port]->facts.name);
    if (reason.routed && table_owns(mesh->table, bits_of(to), to->family == AF_INET6)) {
        trace->reply.why = "it is this node's own address";
        finish(trace, NULL);
        return;
    }
    const char *obstacle =
        reason.policy ? explain_policy(trace, &reason) : explain_route(trace, &reason);
    if (obstacle)
        finish(trace, obstacle);
    else
        send_probe(trace);
}
