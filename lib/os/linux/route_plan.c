#include "lib/os/linux/route_plan.h"

#include "lib/base/memory.h"
#include "lib/base/text.h"

/* Tailscale sends its own UDP on its way at 5210 to 5250, and all else to its table at 5270. */
#define PRIORITY_UNDERLAY 5190
#define PRIORITY_OVERLAY 5260
#define TAILSCALE_TABLE 52
#define UNDERLAY_STEPS 3
/* No network is wider. A VPN's route that is stands for a default route: two halves, or OpenVPN's
 * 2000::/4 and 3000::/4. */
#define WIDEST_NETWORK 8

/* Added to the priority of the overlay's first rule. */
enum step {
    STEP_FROM_TUN,
    STEP_NODES,
    STEP_TAILNET,
    STEP_STEERED,
    STEP_ROUTED,
    STEP_END,
    STEPS,
};
_Static_assert(UNDERLAY_STEPS + STEPS == ROUTE_PLAN_PRIORITIES, "each step has a priority");

struct plan {
    const struct routes_desired *desired;
    unsigned tun;
    const struct devices *tunnels;
    struct route_tables *found, *out;
    uint32_t underlay, overlay; /* the first priority of each group of rules */
};

static const struct routes_prefix *prefix_at(const struct buffer *list, size_t place)
{
    const struct routes_prefix *prefixes = (const void *)list->data;
    return place < list->size / sizeof *prefixes ? &prefixes[place] : NULL;
}

static const struct route *route_at(const struct buffer *list, size_t place)
{
    const struct route *routes = (const void *)list->data;
    return place < list->size / sizeof *routes ? &routes[place] : NULL;
}

static struct subnet all_of(int family)
{
    return (struct subnet){.address.family = family};
}

static const struct device *tunnel_of(const struct plan *plan, const struct route *route)
{
    for (size_t i = 0; i < plan->tunnels->count; i++) {
        if (plan->tunnels->items[i].index == route->index)
            return &plan->tunnels->items[i];
    }
    return NULL;
}

/* No route into a tunnel needs a gateway, so there only the subnet of an address counts. */
static bool is_connected(const struct plan *plan, const struct route *route)
{
    const struct device *tunnel = tunnel_of(plan, route);
    for (size_t i = 0; tunnel && i < tunnel->address_count; i++) {
        if (address_subnet_equal(&tunnel->addresses[i], &route->to))
            return true;
    }
    return !tunnel && route->index && !route->gateway.family;
}

bool route_plan_covers(const struct buffer *routes, const struct subnet *to)
{
    const struct route *route;
    for (size_t i = 0; (route = route_at(routes, i)); i++) {
        if (route->to.prefix && address_subnet_within(to, &route->to))
            return true;
    }
    return false;
}

static void add_route(const struct plan *plan, uint32_t table, struct subnet to,
                      enum route_action action)
{
    buffer_add(&plan->out->routes, &(struct route){table, to, .action = action},
               sizeof(struct route));
}

/* The kernel removes a route with its device. The unreachable one then takes over. */
static void add_to_tun(const struct plan *plan, uint32_t table, struct subnet to)
{
    struct route route = {table, to, ROUTE_DEVICE, plan->tun,
                          .source = to.address.family == AF_INET ? plan->desired->ipv4
                                                                 : plan->desired->ipv6};
    buffer_add(&plan->out->routes, &route, sizeof route);
    add_route(plan, table, to, ROUTE_UNREACHABLE);
}

static void add_rule(const struct plan *plan, int family, struct rule rule)
{
    rule.from.address.family = rule.to.address.family = family;
    buffer_add(&plan->out->rules, &rule, sizeof rule);
}

static void add_lookup(const struct plan *plan, enum step step, uint32_t table, struct rule rule)
{
    rule.priority = plan->overlay + step;
    rule.target = table;
    add_rule(plan, rule.to.address.family, rule);
}

/* Our UDP port tells the underlay from the rest. Unlike a mark, it is also there when the kernel
 * checks the way back of a datagram that arrives (rp_filter). */
static void add_fixed_rules(const struct plan *plan, int family)
{
    static const uint32_t tables[UNDERLAY_STEPS] = {ROUTE_TABLE_UNDERLAY, ROUTE_TABLE_MAIN};
    for (uint32_t i = 0; i < UNDERLAY_STEPS; i++) {
        add_rule(plan, family,
                 (struct rule){plan->underlay + i, tables[i] ? RULE_LOOKUP : RULE_UNREACHABLE,
                               tables[i], .arrived_on = "lo",
                               .udp_source_port = plan->desired->port});
        for (size_t n = 0; n < COUNT_OF(plan->desired->tcp_ports); n++) {
            if (plan->desired->tcp_ports[n])
                add_rule(plan, family,
                         (struct rule){plan->underlay + i,
                                       tables[i] ? RULE_LOOKUP : RULE_UNREACHABLE, tables[i],
                                       .arrived_on = "lo",
                                       .tcp_source_port = plan->desired->tcp_ports[n]});
        }
    }
    /* What came out of the TUN goes by the host's own rules, and never back in. */
    struct rule skip = {plan->overlay + STEP_FROM_TUN, RULE_GOTO,
                        .target = plan->overlay + STEP_END};
    text_copy(skip.arrived_on, sizeof skip.arrived_on, plan->desired->interface);
    add_rule(plan, family, (struct rule){skip.target, .action = RULE_NOTHING});
    add_rule(plan, family, skip);
    /* A tailnet keeps its nodes and subnets; its exit node gets only what is not ours. */
    add_lookup(plan, STEP_TAILNET, TAILSCALE_TABLE,
               (struct rule){.to = all_of(family), .shortest = WIDEST_NETWORK});
    add_lookup(plan, STEP_ROUTED, ROUTE_TABLE_ROUTED, (struct rule){.to = all_of(family)});
}

static void add_port_rules(const struct plan *plan)
{
    static const uint32_t tables[UNDERLAY_STEPS] = {ROUTE_TABLE_UNDERLAY, ROUTE_TABLE_MAIN};
    const struct routes_ports *all = (const void *)plan->desired->ports.data;
    for (size_t n = 0; n < plan->desired->ports.size / sizeof *all; n++) {
        for (uint32_t i = 0; i < UNDERLAY_STEPS; i++) {
            add_rule(plan, AF_INET,
                     (struct rule){plan->underlay + i, tables[i] ? RULE_LOOKUP : RULE_UNREACHABLE,
                                   tables[i], .arrived_on = "lo", .udp_source_port = all[n].first,
                                   .more_ports = (uint32_t)(all[n].last - all[n].first)});
        }
    }
}

/* Where the main table leads into a tunnel, our UDP takes the route that it would have without. */
static void add_bypass(const struct plan *plan, const struct subnet *to)
{
    const struct route *route, *best = NULL;
    for (size_t i = 0; (route = route_at(&plan->found->main, i)); i++) {
        if (tunnel_of(plan, route))
            continue;
        if (address_subnet_within(to, &route->to))
            best = best && best->to.prefix >= route->to.prefix ? best : route;
        else if (address_subnet_within(&route->to, to))
            add_route(plan, ROUTE_TABLE_UNDERLAY, route->to, ROUTE_THROW);
    }
    if (best && best->index) {
        struct route copy = *best;
        copy.table = ROUTE_TABLE_UNDERLAY;
        copy.to = *to;
        buffer_add(&plan->out->routes, &copy, sizeof copy);
    }
    add_route(plan, ROUTE_TABLE_UNDERLAY, *to, ROUTE_UNREACHABLE);
}

/* The rules choose the packets, so the table takes them all. */
static void add_steered(const struct plan *plan, const struct routes_prefix *prefix)
{
    struct subnet all = all_of(prefix->to.address.family);
    add_lookup(plan, STEP_STEERED, ROUTE_TABLE_STEERED,
               (struct rule){.from = prefix->from, .to = prefix->to});
    /* An IPv4 socket with no address yet is routed from 0.0.0.0, and would get the TUN's. */
    if (prefix->from.prefix && address_in_subnet(&plan->desired->ipv4, &prefix->from)) {
        add_lookup(plan, STEP_STEERED, ROUTE_TABLE_STEERED,
                   (struct rule){.from = address_as_subnet(&all.address),
                                 .to = prefix->to,
                                 .arrived_on = "lo"});
    }
    add_to_tun(plan, ROUTE_TABLE_STEERED, all);
}

/* A policy for a part of what we announce, or of another VPN's route, has to outrank the exception
 * for the whole. */
static void add_steered_part(const struct plan *plan, const struct subnet *to)
{
    const struct routes_prefix *local;
    const struct route *route;
    bool part = false;
    for (size_t i = 0; (local = prefix_at(&plan->desired->local, i)); i++) {
        if (local->to.prefix && address_subnet_equal(to, &local->to))
            return;
        part = part || (local->to.prefix && address_subnet_within(to, &local->to));
    }
    for (size_t i = 0; (route = route_at(&plan->found->main, i)); i++)
        part = part || (tunnel_of(plan, route) && address_subnet_within(to, &route->to));
    if (part)
        add_to_tun(plan, ROUTE_TABLE_STEERED, *to);
}

/* A table gives up a prefix only where it would otherwise have taken it, and never one that it
 * names itself. `taken` counts the routes that do the taking. */
static void add_exception(const struct plan *plan, size_t taken, const struct subnet *to)
{
    for (uint32_t table = ROUTE_TABLE_ROUTED; table <= ROUTE_TABLE_STEERED; table++) {
        bool inside = false, named = false;
        for (size_t i = 0; i < taken; i++) {
            const struct route *route = route_at(&plan->out->routes, i);
            if (route->table == table && address_subnet_within(to, &route->to))
                *(to->prefix > route->to.prefix ? &inside : &named) = true;
        }
        if (inside && !named)
            add_route(plan, table, *to, ROUTE_THROW);
    }
}

/* A LAN may happen to have a /64 in the overlay's space. But anyone on a link can advertise a
 * prefix, and would then get in the clear what was meant for a node. */
static bool covers_nodes(const struct routes_desired *desired, const struct subnet *link)
{
    const struct routes_prefix *node;
    for (size_t i = 0; (node = prefix_at(&desired->nodes, i)); i++) {
        if (address_subnet_within(link, &node->to))
            return true;
    }
    return link->prefix < 64 && address_subnet_within(link, &desired->overlay);
}

static void add_prefixes(const struct plan *plan, const struct buffer *list, bool refused)
{
    const struct routes_prefix *prefix;
    for (size_t i = 0; (prefix = prefix_at(list, i)); i++) {
        if (prefix->from.prefix)
            add_steered(plan, prefix);
        else if (route_plan_covers(&plan->found->connected, &prefix->to) &&
                 !covers_nodes(plan->desired, &prefix->to))
            continue;
        else if (refused)
            add_route(plan, ROUTE_TABLE_ROUTED, prefix->to, ROUTE_UNREACHABLE);
        else
            add_to_tun(plan, ROUTE_TABLE_ROUTED, prefix->to);
    }
}

static void add_overlay(const struct plan *plan)
{
    const struct routes_desired *desired = plan->desired;
    const struct routes_prefix *prefix;
    add_to_tun(plan, ROUTE_TABLE_ROUTED, desired->overlay);
    for (size_t i = 0; (prefix = prefix_at(&desired->ranges, i)); i++)
        add_lookup(plan, STEP_NODES, ROUTE_TABLE_ROUTED, (struct rule){.to = prefix->to});
    for (size_t i = 0; (prefix = prefix_at(&desired->steered, i)); i++) {
        add_steered(plan, prefix);
        if (!route_plan_covers(&plan->found->connected, &prefix->to))
            add_steered_part(plan, &prefix->to);
    }
    add_prefixes(plan, &desired->routed, false);
    add_prefixes(plan, &desired->refused, true);
}

static void add_exceptions(const struct plan *plan)
{
    static const struct subnet multicast_and_broadcast = {{AF_INET, {224}}, 3};
    const struct routes_prefix *prefix;
    const struct route *route;
    size_t taken = plan->out->routes.size / sizeof *route;
    add_exception(plan, taken, &multicast_and_broadcast);
    for (size_t i = 0; (route = route_at(&plan->found->main, i)); i++) {
        if (route->index && route->index != plan->tun && !route->gateway.family &&
            route->to.prefix >= WIDEST_NETWORK && !covers_nodes(plan->desired, &route->to))
            add_exception(plan, taken, &route->to);
    }
    for (size_t i = 0; (prefix = prefix_at(&plan->desired->local, i)); i++)
        add_exception(plan, taken, &prefix->to);
}

static uint32_t ahead_of(uint32_t other, uint32_t steps, uint32_t usual)
{
    return other - steps < usual ? other - steps : usual;
}

/* A rule that is added with no priority, as wg-quick's are, lands ahead of all others. So ours move
 * ahead of it for as long as it is there. */
void route_plan(const struct routes_desired *desired, unsigned tun, const struct devices *tunnels,
                struct route_tables *found, struct route_tables *out)
{
    struct plan plan = {desired, tun, tunnels, found, .out = out};
    uint32_t foreign = found->first_foreign > ROUTE_PLAN_PRIORITIES ? found->first_foreign
                                                                    : ROUTE_PLAN_PRIORITIES + 1;
    plan.overlay = ahead_of(foreign, STEPS, PRIORITY_OVERLAY);
    plan.underlay = ahead_of(plan.overlay, UNDERLAY_STEPS, PRIORITY_UNDERLAY);
    const struct route *route;
    found->connected.size = 0;
    for (size_t i = 0; (route = route_at(&found->main, i)); i++) {
        if (is_connected(&plan, route))
            buffer_add(&found->connected, route, sizeof *route);
    }
    add_fixed_rules(&plan, AF_INET);
    add_fixed_rules(&plan, AF_INET6);
    add_port_rules(&plan);
    add_overlay(&plan);
    add_exceptions(&plan);
    for (size_t i = 0; (route = route_at(&found->main, i)); i++) {
        if (tunnel_of(&plan, route) && !address_is_link_local(&route->to.address))
            add_bypass(&plan, &route->to);
    }
}

void route_tables_free(struct route_tables *tables)
{
    buffer_free(&tables->routes);
    buffer_free(&tables->rules);
    buffer_free(&tables->main);
    buffer_free(&tables->connected);
}
