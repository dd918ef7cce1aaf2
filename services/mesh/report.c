#include "services/mesh/report.h"

#include <inttypes.h>
#include <string.h>

#include "lib/base/memory.h"
#include "services/mesh/dataplane/mtu_probe.h"
#include "services/mesh/direct_advice.h"
#include "services/mesh/peer_table.h"
#include "services/mesh/port_mapping.h"
#include "services/mesh/routing.h"
#include "services/mesh/underlay.h"

#define COUNTERS_MAX 64

const char *report_address(const struct address *address, struct arena *arena)
{
    return address->family ? arena_text(arena, address_format(address).text) : "";
}

static const char *host_of(const struct address *node, struct arena *arena)
{
    struct address host = overlay_address(node, OVERLAY_HOST);
    return node->family ? report_address(&host, arena) : "";
}

const char *report_subnet(const struct subnet *subnet, struct arena *arena)
{
    return arena_text(arena, address_format_subnet(subnet).text);
}

const char *report_name(const struct mesh *mesh, const struct address *address, struct arena *arena)
{
    const struct member *member = peer_table_by_address(&mesh->members, address);
    if (address_in_subnet(address, &mesh->prefix))
        return mesh->settings->config->name;
    return member ? member->info.name : report_address(address, arena);
}

/* For a node's prefix or a SID. NULL if there is no route. */
static const struct member *next_hop(const struct mesh *mesh, const struct address *address)
{
    unsigned port =
        address->family ? forward_table_segment_port(mesh->table, address) : FORWARD_DROP;
    return port < TUNNELS_MAX ? mesh->members.at[port] : NULL;
}

/* Returns `status->problem` itself if that is the one. */
static const char *tunnel_problem(const struct member *member, const struct ike_status *status)
{
    if (!member->info.has_key)
        return "its mesh key is not known: let it answer once, or add its card again";
    if (status->state == IKE_UP)
        return "";
    /* With nowhere to dial, what IKE says is about the peer's own dials. */
    if (!member->info.endpoint.host && *status->problem)
        return status->problem;
    return *member->problem ? member->problem : *status->problem ? status->problem : "dialling";
}

static struct msg_mesh_peer describe(const struct mesh *mesh, const struct member *member,
                                     struct arena *arena)
{
    static const char *const states[] = {
        [IKE_DOWN] = "down", [IKE_UP] = "up", [IKE_SILENT] = "silent"};
    const struct member_info *info = &member->info;
    struct ike_status status = info->has_key ? ike_status(mesh->ike, member->tunnel)
                                             : (struct ike_status){.problem = "", .suite = ""};
    struct babel_link link = babel_link(mesh->babel, member->tunnel);
    struct dataplane_traffic traffic = dataplane_traffic(mesh->plane, member->tunnel);
    const struct member *via = info->router ? (status.state == IKE_UP ? member : NULL)
                                            : next_hop(mesh, &info->prefix.address);
    double tunnel_rtt = link.rtt_ms > 0 ? link.rtt_ms : 0;
    double relayed_rtt = via ? probe_rtt_ms(mesh->probe, member->tunnel) : 0;
    const char *problem = tunnel_problem(member, &status);
    enum cause cause = problem == status.problem ? status.cause : CAUSE_UNREACHABLE;
    struct msg_mesh_peer peer = {.name = info->name,
                                 .address = host_of(&info->prefix.address, arena),
                                 .state = via ? "up" : "down",
                                 .rtt_ms = via == member ? tunnel_rtt : relayed_rtt,
                                 .via = via ? via->info.name : "",
                                 .foreign = info->router != NULL,
                                 .tunnel = states[status.state],
                                 .problem = arena_text(arena, problem),
                                 .cause = *problem ? error_cause_name(cause) : "",
                                 .tunnel_rtt_ms = tunnel_rtt,
                                 .loss = link.loss,
                                 .cost = link.heard ? link.cost : BABEL_INFINITY,
                                 .packets_in = traffic.packets_in,
                                 .bytes_in = traffic.bytes_in,
                                 .packets_out = traffic.packets_out,
                                 .bytes_out = traffic.bytes_out,
                                 .sessions = status.sessions,
                                 .child_rekeys = status.child_rekeys,
                                 .ike_rekeys = status.ike_rekeys};
    if (status.state != IKE_DOWN) {
        struct mtu_probe_result probed = mtu_probe_result(mesh->plane, member->tunnel);
        peer.mtu = probed.mtu;
        peer.ecn = probed.ecn;
        peer.transport = status.path.transport == TUNNEL_UDP ? "udp" : "tcp";
        peer.key_exchange = status.key_exchange;
        peer.suite = arena_text(arena, status.suite);
        peer.endpoint =
            arena_format(arena, status.path.remote.family == AF_INET ? "%s:%u" : "[%s]:%u",
                         address_format(&status.path.remote).text, status.path.port);
    }
    return peer;
}

static bool has_only_tcp(const struct mesh *mesh)
{
    bool any = false;
    for (size_t i = 0; i < mesh->members.count; i++) {
        struct ike_status status = ike_status(mesh->ike, mesh->members.list[i]->tunnel);
        if (status.state == IKE_UP && status.path.transport == TUNNEL_UDP)
            return false;
        any = any || status.state == IKE_UP;
    }
    return any;
}

static void describe_way(const struct mesh *mesh, const struct member *member, enum nat_kind kind,
                         struct msg_mesh_peer *peer, struct arena *arena)
{
    struct ike_status status = ike_status(mesh->ike, member->tunnel);
    struct nat_peer_status nat = nat_peer_status(mesh->nat, member->tunnel);
    if (strcmp(peer->via, peer->name) == 0) {
        bool punched =
            nat.punched && underlay_rank(host_links(mesh->host), &status.path) >= NAT_RANK_PRIVATE;
        peer->way = status.path.transport != TUNNEL_UDP ? "tcp" : punched ? "punched" : "direct";
    } else if (*peer->via) {
        struct direct_advice why =
            direct_advice(&(struct direct_facts){peer->name, nat, kind, has_only_tcp(mesh)}, arena);
        if (status.state == IKE_UP)
            why = (struct direct_advice){"its direct tunnel is new, slower, or losing packets", ""};
        else if (status.cause == CAUSE_UNTRUSTED && *status.problem)
            why = (struct direct_advice){peer->problem, ""};
        peer->way = "relayed";
        peer->direct_problem = why.problem;
        peer->direct_advice = why.advice;
    }
}

static const char *report_endpoint(const struct nat_endpoint *endpoint, struct arena *arena)
{
    return hostport_format(address_format(&endpoint->address).text, endpoint->port, arena);
}

static void describe_outside(const struct mesh *mesh, struct msg_mesh_status *status,
                             const struct nat_status *nat, struct arena *arena)
{
    static const char *const kinds[NAT_KINDS] = {[NAT_UNKNOWN] = "unknown",
                                                 [NAT_NONE] = "none",
                                                 [NAT_KEEPS_PORTS] = "keeps_ports",
                                                 [NAT_CHANGES_PORTS] = "changes_ports",
                                                 [NAT_RANDOM] = "random"};
    struct port_mapping_status mapping = port_mapping_status(mesh->mapping);
    status->nat = kinds[nat->kind];
    status->outside.items = arena_alloc(arena, nat->count * sizeof(char *));
    for (size_t i = 0; i < nat->count; i++)
        status->outside.items[status->outside.count++] = report_endpoint(&nat->outside[i], arena);
    if (mapping.protocol)
        status->port_mapping = arena_format(arena, "%s %s", mapping.protocol,
                                            report_endpoint(&mapping.outside, arena));
    status->port_mapping_problem = arena_text(arena, mapping.problem);
}

static void add_counter(void *context, const char *name, bool dropped, uint64_t count)
{
    struct msg_mesh_status *status = context;
    if (dropped && status->drops.count < COUNTERS_MAX)
        status->drops.items[status->drops.count++] = (struct msg_mesh_counter){name, count};
    if (!dropped && status->counters.count < COUNTERS_MAX)
        status->counters.items[status->counters.count++] = (struct msg_mesh_counter){name, count};
}

struct msg_mesh_status report_status(const struct mesh *mesh, struct arena *arena)
{
    const struct meshconfig *config = mesh_config(mesh);
    const struct peer_table *members = &mesh->members;
    struct msg_mesh_status status = {
        .interface = dataplane_interface(mesh->plane),
        .address = host_of(&mesh->prefix.address, arena),
        .ipv4 = report_address(&config->ipv4, arena),
        .port = config->port,
        .offloads = dataplane_offloads(mesh->plane),
        .peers = {arena_alloc(arena, members->count * sizeof(struct msg_mesh_peer)),
                  members->count},
        .drops.items = arena_alloc(arena, COUNTERS_MAX * sizeof(struct msg_mesh_counter)),
        .counters.items = arena_alloc(arena, COUNTERS_MAX * sizeof(struct msg_mesh_counter))};
    uint16_t tcp_ports[2];
    dataplane_tcp_ports(mesh->plane, tcp_ports);
    status.tcp_port = tcp_ports[0];
    status.tcp_problem = mesh->tcp_problem;
    struct nat_status nat = nat_status(mesh->nat);
    for (size_t i = 0; i < members->count; i++) {
        status.peers.items[i] = describe(mesh, members->list[i], arena);
        describe_way(mesh, members->list[i], nat.kind, &status.peers.items[i], arena);
    }
    describe_outside(mesh, &status, &nat, arena);
    dataplane_each_counter(mesh->plane, add_counter, &status);
    struct ike_counters ike = ike_counters(mesh->ike);
    add_counter(&status, "ike_malformed", true, ike.malformed);
    add_counter(&status, "ike_refused", true, ike.refused);
    add_counter(&status, "ike_cookies", false, ike.cookies);
    add_counter(&status, "ike_half_open", false, ike.half_open);
    add_counter(&status, "nat_probes", false, nat.probes);
    add_counter(&status, "nat_search_probes", false, nat.search_probes);
    return status;
}

struct listing {
    const struct mesh *mesh;
    struct arena *arena;
    struct buffer routes;
    bool selected; /* which entries this pass takes */
};

static const char *origin_of(const struct listing *listing, const struct routing_entry *entry)
{
    if (entry->source == ROUTING_LOCAL)
        return listing->mesh->settings->config->name;
    if (entry->source != ROUTING_BABEL)
        return entry->via->info.name;
    if (entry->babel->node.family) {
        struct address host = overlay_address(&entry->babel->node, OVERLAY_HOST);
        return report_name(listing->mesh, &host, listing->arena);
    }
    return entry->babel->held
               ? ""
               : arena_format(listing->arena, "%016" PRIx64, entry->babel->router_id);
}

static const char *why_of(const struct routing_entry *entry, bool shadowed)
{
    static const char *const chosen[] = {[ROUTING_LOCAL] = "this node announces it",
                                         [ROUTING_CONFIG] = "the router's `routes` has it",
                                         [ROUTING_SELECTOR] =
                                             "the router narrowed the tunnel to it",
                                         [ROUTING_BABEL] = "the best path"};
    if (entry->babel && !entry->selected) {
        return entry->babel->metric == BABEL_INFINITY ? "retracted, or its link is down"
               : entry->babel->feasible               ? "not better enough than the chosen path"
                                                      : "it might lead back through this node";
    }
    if (entry->route.port == FORWARD_DROP)
        return entry->babel ? "just lost; dropped for now" : "its tunnel is down; dropped";
    if (!entry->taken && overlay_contains(&entry->route.to.address))
        return "only for others' traffic: that node is not paired with this one";
    if (!entry->taken && entry->babel && entry->route.from.prefix && routes_limits.no_source_routes)
        return "only for others' traffic: this system cannot route by source";
    if (!entry->taken && entry->babel && entry->babel->own)
        return "only for others' traffic: accept_routes is off, and it is not a paired node's "
               "address in 198.18.0.0/15 or in our own /24";
    if (!entry->taken && entry->source != ROUTING_LOCAL)
        return "only for others' traffic: accept_routes is off";
    return shadowed ? "a connected route wins on this host" : chosen[entry->source];
}

static void list_entry(void *context, const struct routing_entry *entry)
{
    static const char *const sources[] = {[ROUTING_LOCAL] = "local",
                                          [ROUTING_CONFIG] = "config",
                                          [ROUTING_SELECTOR] = "selector",
                                          [ROUTING_BABEL] = "babel"};
    struct listing *listing = context;
    if (entry->selected != listing->selected ||
        listing->routes.size == LIMIT_MESH_ROUTES * sizeof(struct msg_mesh_route))
        return;
    bool shadowed = entry->taken && routing_is_shadowed(listing->mesh, &entry->route.to);
    struct msg_mesh_route route = {
        .to = report_subnet(&entry->route.to, listing->arena),
        .from = entry->route.from.prefix ? report_subnet(&entry->route.from, listing->arena) : "",
        .origin = origin_of(listing, entry),
        .via = entry->via ? entry->via->info.name : "",
        .source = sources[entry->source],
        .metric = entry->babel ? entry->babel->metric : 0,
        .selected = entry->selected && entry->route.port != FORWARD_DROP,
        .installed = entry->selected && entry->taken && !shadowed,
        .why = why_of(entry, shadowed)};
    buffer_add(&listing->routes, &route, sizeof route);
}

static struct msg_mesh_policy describe_policy(const struct mesh *mesh,
                                              const struct meshconfig_policy *policy,
                                              struct arena *arena)
{
    const char *unknown;
    struct forward_policy resolved = routing_resolve(mesh, policy, &unknown);
    size_t count = policy->via_count + 1;
    struct msg_mesh_policy out = {
        .name = policy->name,
        .from = report_subnet(&policy->from, arena),
        .to = report_subnet(&policy->to, arena),
        .hops = {arena_alloc(arena, count * sizeof(char *)), count},
        .segments = {arena_alloc(arena, count * sizeof(char *)), resolved.segment_count}};
    if (unknown)
        out.problem = arena_format(arena, "%s is not paired, or its mesh key is unknown", unknown);
    for (size_t i = 0; i < count; i++) {
        const struct address *sid = &resolved.segments[i];
        out.hops.items[i] = meshconfig_hop(policy, i);
        out.segments.items[i] = report_address(sid, arena);
        /* A foreign SID beyond the first may be known only to the hop before it. */
        if (!out.problem && (!i || overlay_contains(sid)) &&
            !address_in_subnet(sid, &mesh->prefix) && !next_hop(mesh, sid))
            out.problem = arena_format(arena, "there is no route to %s", out.hops.items[i]);
    }
    return out;
}

struct msg_mesh_routes report_routes(const struct mesh *mesh, struct arena *arena)
{
    const struct meshconfig *config = mesh_config(mesh);
    struct listing listing = {mesh, arena, .selected = true};
    routing_each_entry(mesh, list_entry, &listing);
    listing.selected = false;
    routing_each_entry(mesh, list_entry, &listing);
    struct msg_mesh_routes out = {
        .routes = {(void *)arena_copy(arena, listing.routes.data, listing.routes.size),
                   listing.routes.size / sizeof(struct msg_mesh_route)},
        .policies = {arena_alloc(arena, config->policy_count * sizeof(struct msg_mesh_policy)),
                     config->policy_count}};
    buffer_free(&listing.routes);
    for (size_t i = 0; i < config->policy_count; i++)
        out.policies.items[i] = describe_policy(mesh, &config->policies[i], arena);
    return out;
}
