#include "services/mesh/routing.h"

#include <stdlib.h>
#include <strings.h>

#include "lib/base/clock.h"
#include "lib/base/memory.h"
#include "services/mesh/nat/constants.h"
#include "services/mesh/peer_table.h"
#include "services/mesh/selectors.h"

struct walk {
    const struct mesh *mesh;
    void (*visit)(void *context, const struct routing_entry *entry);
    void *context;
    const struct member *member;
};

static struct subnet any_source(const struct subnet *to)
{
    return (struct subnet){.address.family = to->address.family};
}

/* While a router's tunnel is down its packets are dropped, rather than sent in the clear. */
static void visit_foreign(const struct walk *walk, enum routing_source source, struct subnet to,
                          struct subnet from)
{
    const struct member *member = walk->member;
    unsigned port = member->state == IKE_DOWN ? FORWARD_DROP : member->tunnel;
    /* The router chooses its selectors, so they are announcements like any other. */
    bool taken = source == ROUTING_CONFIG || mesh_config(walk->mesh)->accept_routes;
    walk->visit(walk->context, &(struct routing_entry){{to, from, port, .for_others = !taken},
                                                       source,
                                                       member,
                                                       .selected = true,
                                                       .taken = taken});
}

/* A selector for all addresses means that the router narrowed nothing; it is no default route. */
static void visit_selected(void *context, const struct subnet *to)
{
    if (to->prefix)
        visit_foreign(context, ROUTING_SELECTOR, *to, any_source(to));
}

static void visit_router(struct walk *walk, const struct member *member)
{
    const struct meshconfig_prefixes *routes = &member->info.router->routes;
    walk->member = member;
    for (size_t i = 0; i < routes->count; i++)
        visit_foreign(walk, ROUTING_CONFIG, routes->items[i].to, routes->items[i].from);
    for (size_t i = 0; i < member->remote.count; i++)
        selectors_each_subnet(&member->remote.items[i], visit_selected, walk);
}

/* The paired node that announces this as an address of its own, or NULL. */
static const struct member *owner_of(const struct mesh *mesh, const struct babel_route *route)
{
    return route->own && !route->prefix.from.prefix
               ? peer_table_by_address(&mesh->members, &route->node)
               : NULL;
}

static bool is_accepted(const struct mesh *mesh, const struct babel_route *route)
{
    const struct subnet *to = &route->prefix.to;
    if (address_subnet_within(to, &OVERLAY_SPACE))
        return peer_table_by_address(&mesh->members, &to->address) != NULL;
    if (route->prefix.from.prefix && routes_limits.no_source_routes)
        return false;
    return mesh_config(mesh)->accept_routes ||
           (owner_of(mesh, route) && meshconfig_takes_from_peer(mesh_config(mesh), to));
}

static void visit_learned(void *context, const struct babel_route *route)
{
    const struct walk *walk = context;
    const struct mesh *mesh = walk->mesh;
    bool accepted = is_accepted(mesh, route);
    struct routing_entry entry = {.route = {route->prefix.to, route->prefix.from,
                                            route->held ? FORWARD_DROP : route->tunnel,
                                            .for_others = !accepted},
                                  .source = ROUTING_BABEL,
                                  .via = route->held ? NULL : mesh->members.at[route->tunnel],
                                  .babel = route,
                                  .selected = route->selected || route->held,
                                  .taken = accepted && !route->held};
    walk->visit(walk->context, &entry);
}

void routing_each_entry(const struct mesh *mesh,
                        void (*visit)(void *context, const struct routing_entry *entry),
                        void *context)
{
    struct walk walk = {mesh, visit, .context = context};
    const struct meshconfig_prefixes *announce = &mesh_config(mesh)->announce;
    for (size_t i = 0; i < announce->count; i++) {
        struct forward_route route = {announce->items[i].to, announce->items[i].from,
                                      .port = FORWARD_HOST};
        visit(context, &(struct routing_entry){route, ROUTING_LOCAL, .selected = true});
    }
    for (size_t i = 0; i < mesh->members.count; i++) {
        if (mesh->members.list[i]->info.router)
            visit_router(&walk, mesh->members.list[i]);
    }
    babel_each_route(mesh->babel, visit_learned, &walk);
}

struct search {
    const struct forward_route *wanted;
    struct routing_choice choice;
};

static void consider(void *context, const struct routing_entry *entry)
{
    struct search *search = context;
    if (search->choice.found || !entry->selected ||
        !address_subnet_equal(&entry->route.to, &search->wanted->to) ||
        !address_subnet_equal(&entry->route.from, &search->wanted->from))
        return;
    search->choice = (struct routing_choice){.found = true, .taken = entry->taken};
    if (entry->babel && entry->babel->own)
        search->choice.owner = entry->babel->node;
}

struct routing_choice routing_find(const struct mesh *mesh, const struct forward_route *route)
{
    struct search search = {.wanted = route};
    routing_each_entry(mesh, consider, &search);
    return search.choice;
}

/* No real network has such an address, so a link that claims it is after that peer's traffic. */
static bool has_reserved_ipv4(const struct member *member)
{
    return member->ipv4.prefix == 32 &&
           address_subnet_within(&member->ipv4, &MESHCONFIG_IPV4_RANGE);
}

bool routing_is_shadowed(const struct mesh *mesh, const struct subnet *to)
{
    for (size_t i = 0; i < mesh->members.count; i++) {
        const struct member *member = mesh->members.list[i];
        if (address_subnet_within(to, &member->info.prefix) ||
            (has_reserved_ipv4(member) && address_subnet_equal(to, &member->ipv4)))
            return false;
    }
    return routes_is_connected(host_routes(mesh->host), to);
}

static bool find_sid(const struct mesh *mesh, const char *hop, enum overlay_role role,
                     struct address *out)
{
    if (address_parse(hop, out))
        return true;
    const struct member *member = peer_table_by_name(&mesh->members, hop);
    const struct address *node = member ? &member->info.prefix.address : &mesh->prefix.address;
    *out = overlay_address(node, role);
    return member ? node->family != 0 : strcasecmp(hop, mesh->settings->config->name) == 0;
}

struct forward_policy routing_resolve(const struct mesh *mesh,
                                      const struct meshconfig_policy *policy, const char **unknown)
{
    struct forward_policy out = {policy->from, policy->to, .segment_count = policy->via_count + 1};
    *unknown = NULL;
    for (size_t i = 0; i <= policy->via_count && !*unknown; i++) {
        const char *hop = meshconfig_hop(policy, i);
        if (!find_sid(mesh, hop, i < policy->via_count ? OVERLAY_END : OVERLAY_DT46,
                      &out.segments[i])) {
            *unknown = hop;
            out.segment_count = 0;
        }
    }
    out.foreign_exit = out.segment_count &&
                       !peer_table_by_address(&mesh->members, &out.segments[policy->via_count]);
    return out;
}

void routing_originate(struct mesh *mesh)
{
    const struct meshconfig *config = mesh_config(mesh);
    struct babel_origin *origins = memory_resize(NULL, config->announce.count + 2, sizeof *origins);
    size_t count = 0;
    origins[count++] = (struct babel_origin){{mesh->prefix, any_source(&mesh->prefix)}, true};
    if (config->ipv4.family) {
        struct subnet ipv4 = address_as_subnet(&config->ipv4);
        origins[count++] = (struct babel_origin){{ipv4, any_source(&ipv4)}, true};
    }
    for (size_t i = 0; i < config->announce.count; i++) {
        const struct meshconfig_prefix *prefix = &config->announce.items[i];
        origins[count++] = (struct babel_origin){{prefix->to, prefix->from}, false};
    }
    babel_originate(mesh->babel, origins, count, config->relay, clock_ns() / 1000);
    free(origins);
}

struct collected {
    struct mesh *mesh;
    struct buffer routes;
    struct routes_desired desired;
};

static void add_prefix(struct buffer *list, struct subnet to, struct subnet from)
{
    from.address.family = to.address.family;
    if (to.address.family)
        buffer_add(list, &(struct routes_prefix){to, from}, sizeof(struct routes_prefix));
}

static void collect_entry(void *context, const struct routing_entry *entry)
{
    struct collected *all = context;
    const struct forward_route *route = &entry->route;
    if (!entry->selected)
        return;
    buffer_add(&all->routes, route, sizeof *route);
    if (entry->source == ROUTING_LOCAL)
        add_prefix(&all->desired.local, route->to, route->from);
    if (!entry->taken || address_subnet_within(&route->to, &OVERLAY_SPACE))
        return;
    add_prefix(&all->desired.routed, route->to, route->from);
    const struct member *owner = entry->babel ? owner_of(all->mesh, entry->babel) : NULL;
    if (owner)
        all->mesh->members.at[owner->tunnel]->ipv4 = route->to;
}

static void add_ports(struct buffer *list, const struct mesh_ports *ports)
{
    struct routes_ports block = {ports->first, (uint16_t)(ports->first + NAT_SEARCH_PORTS - 1)};
    if (ports->first)
        buffer_add(list, &block, sizeof block);
    for (size_t i = 0; i < ports->kept_count; i++)
        buffer_add(list, &(struct routes_ports){ports->kept[i], ports->kept[i]}, sizeof block);
}

bool routing_apply(struct mesh *mesh, struct error *error)
{
    const struct meshconfig *config = mesh_config(mesh);
    const struct subnet any = {0};
    struct collected all = {mesh,
                            .desired = {dataplane_interface(mesh->plane), config->port, TUNNEL_MTU,
                                        overlay_address(&mesh->prefix.address, OVERLAY_HOST),
                                        config->ipv4, .overlay = OVERLAY_SPACE}};
    bool routers[TUNNELS_MAX] = {0};
    routing_each_entry(mesh, collect_entry, &all);
    add_prefix(&all.desired.ranges, OVERLAY_SPACE, any);
    add_prefix(&all.desired.ranges, MESHCONFIG_IPV4_RANGE, any);
    add_prefix(&all.desired.ranges, meshconfig_own_range(config), any);
    for (size_t i = 0; i < mesh->members.count; i++) {
        const struct member *member = mesh->members.list[i];
        routers[member->tunnel] = member->info.router != NULL;
        add_prefix(&all.desired.nodes, member->info.prefix, any);
        if (has_reserved_ipv4(member))
            add_prefix(&all.desired.nodes, member->ipv4, any);
        /* While a peer is away its traffic must not take the default route. */
        if (meshconfig_takes_from_peer(config, &member->ipv4))
            add_prefix(&all.desired.refused, member->ipv4, any);
    }
    add_ports(&all.desired.ports, &mesh->ports);
    dataplane_tcp_ports(mesh->plane, all.desired.tcp_ports);
    struct forward_policy *policies = memory_resize(NULL, config->policy_count, sizeof *policies);
    for (size_t i = 0; i < config->policy_count; i++) {
        policies[i] = routing_resolve(mesh, &config->policies[i], &(const char *){NULL});
        add_prefix(&all.desired.steered, policies[i].to, policies[i].from);
    }
    struct forward_plan plan = {.node = mesh->prefix.address,
                                .ipv4 = config->ipv4,
                                .reserved = MESHCONFIG_IPV4_RANGE,
                                .relay = config->relay,
                                .exit = config->exit,
                                .accept_routes = config->accept_routes,
                                .routers = routers,
                                .routes = (const struct forward_route *)all.routes.data,
                                .route_count = all.routes.size / sizeof *plan.routes,
                                .policies = policies,
                                .policy_count = config->policy_count};
    struct forward_table *table = forward_table_new(&plan);
    mesh->table = table;
    dataplane_set_table(mesh->plane, table);
    free(policies);
    buffer_free(&all.routes);
    mesh->routes_are_stale = false;
    return host_apply(mesh->host, mesh->settings->config, &all.desired, error);
}
