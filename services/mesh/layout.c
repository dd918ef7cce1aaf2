#include "services/mesh/layout.h"

#include "lib/base/text.h"
#include "proto/overlay.h"

/* Tailscale's rules are 5210 to 5270. The underlay is settled before them, so that it never enters
 * a tailnet; all else comes after them, so that a tailnet keeps its traffic. */
#define PRIORITY_UNDERLAY 5190
#define PRIORITY_FROM_TUN 13000
#define PRIORITY_STEERED 13001
#define PRIORITY_ROUTED 13002

struct plan {
    const struct layout_wish *wish;
    const struct layout_tun *tun;
    struct routes_state *out;
};

static struct subnet all_of(int family)
{
    return (struct subnet){.address.family = family};
}

static void add_route(const struct plan *plan, uint32_t table, struct subnet to,
                      enum routes_action action)
{
    struct routes_route route = {table, to, .action = action};
    if (action == ROUTES_DEVICE) {
        route.index = plan->tun->index;
        route.source = to.address.family == AF_INET ? plan->wish->ipv4 : plan->wish->ipv6;
    }
    buffer_add(&plan->out->routes, &route, sizeof route);
}

static void add_rule(const struct plan *plan, struct routes_rule rule)
{
    buffer_add(&plan->out->rules, &rule, sizeof rule);
}

/* Our UDP port tells the underlay from the rest. Unlike a mark, it is also there when the kernel
 * checks the way back of a datagram that arrives (rp_filter). */
static void add_fixed_rules(const struct plan *plan, int family)
{
    struct routes_rule rule = {PRIORITY_UNDERLAY, all_of(family),   all_of(family), "lo",
                               plan->tun->port,   ROUTES_MAIN_TABLE};
    add_rule(plan, rule);
    rule.priority++;
    rule.table = 0;
    add_rule(plan, rule);
    rule = (struct routes_rule){PRIORITY_FROM_TUN, rule.from, rule.to, .table = ROUTES_MAIN_TABLE};
    text_copy(rule.arrived_on, sizeof rule.arrived_on, plan->tun->name);
    add_rule(plan, rule);
    add_rule(plan,
             (struct routes_rule){PRIORITY_ROUTED, rule.from, rule.to, .table = LAYOUT_TABLE});
}

/* The rules choose the packets, so the table takes them all. Its unreachable route takes over when
 * the TUN has gone. */
static void add_steered(const struct plan *plan, const struct meshconfig_prefix *prefix)
{
    struct subnet all = all_of(prefix->to.address.family);
    add_rule(plan, (struct routes_rule){PRIORITY_STEERED, prefix->from, prefix->to,
                                        .table = LAYOUT_STEERED_TABLE});
    /* An IPv4 socket with no address yet is routed from 0.0.0.0, and would get the TUN's. */
    if (prefix->from.prefix && address_in_subnet(&plan->wish->ipv4, &prefix->from)) {
        add_rule(plan, (struct routes_rule){PRIORITY_STEERED, address_as_subnet(&all.address),
                                            prefix->to, "lo", .table = LAYOUT_STEERED_TABLE});
    }
    add_route(plan, LAYOUT_STEERED_TABLE, all, ROUTES_DEVICE);
    add_route(plan, LAYOUT_STEERED_TABLE, all, ROUTES_UNREACHABLE);
}

/* A policy for a part of what we announce has to outrank the exception for the whole. */
static void add_steered_part(const struct plan *plan, const struct subnet *to)
{
    const struct meshconfig_prefix *local = (const void *)plan->wish->local.data;
    bool part = false;
    for (size_t i = 0; i < plan->wish->local.size / sizeof *local; i++) {
        if (local[i].to.prefix && address_subnet_within(to, &local[i].to)) {
            if (local[i].to.prefix == to->prefix)
                return;
            part = true;
        }
    }
    if (part) {
        add_route(plan, LAYOUT_STEERED_TABLE, *to, ROUTES_DEVICE);
        add_route(plan, LAYOUT_STEERED_TABLE, *to, ROUTES_UNREACHABLE);
    }
}

/* A table gives up a prefix only where it would otherwise have taken it. */
static void add_exception(const struct plan *plan, size_t taken_count, const struct subnet *to)
{
    for (size_t i = 0; i < taken_count && to->prefix; i++) {
        struct routes_route route = ((const struct routes_route *)plan->out->routes.data)[i];
        if (route.action == ROUTES_DEVICE && to->prefix > route.to.prefix &&
            address_subnet_within(to, &route.to))
            add_route(plan, route.table, *to, ROUTES_THROW);
    }
}

bool layout_is_shadowed(const struct subnet *to, const struct buffer *connected)
{
    const struct routes_route *routes = (const struct routes_route *)connected->data;
    for (size_t i = 0; i < connected->size / sizeof *routes; i++) {
        if (routes[i].to.prefix && address_subnet_within(to, &routes[i].to))
            return true;
    }
    return false;
}

static const struct meshconfig_prefix *next_in(const struct buffer *list, size_t place)
{
    const struct meshconfig_prefix *prefixes = (const struct meshconfig_prefix *)list->data;
    return place < list->size / sizeof *prefixes ? &prefixes[place] : NULL;
}

/* A LAN may happen to have a /64 in the overlay's space. But anyone on a link can advertise a
 * prefix, and would then get in the clear what was meant for a node. */
static bool covers_nodes(const struct layout_wish *wish, const struct subnet *link)
{
    const struct meshconfig_prefix *node;
    for (size_t i = 0; (node = next_in(&wish->nodes, i)); i++) {
        if (address_subnet_within(link, &node->to))
            return true;
    }
    return link->prefix < 64 && address_subnet_within(link, &OVERLAY_SPACE);
}

void layout_plan(const struct layout_wish *wish, const struct layout_tun *tun,
                 const struct buffer *connected, struct routes_state *out)
{
    static const struct subnet multicast_and_broadcast = {{AF_INET, {224}}, 3};
    struct plan plan = {wish, tun, out};
    const struct meshconfig_prefix *prefix;
    add_fixed_rules(&plan, AF_INET);
    add_fixed_rules(&plan, AF_INET6);
    add_route(&plan, LAYOUT_TABLE, OVERLAY_SPACE, ROUTES_DEVICE);
    for (size_t i = 0; (prefix = next_in(&wish->steered, i)); i++) {
        add_steered(&plan, prefix);
        if (!layout_is_shadowed(&prefix->to, connected))
            add_steered_part(&plan, &prefix->to);
    }
    for (size_t i = 0; (prefix = next_in(&wish->routed, i)); i++) {
        if (prefix->from.prefix)
            add_steered(&plan, prefix);
        else if (!layout_is_shadowed(&prefix->to, connected))
            add_route(&plan, LAYOUT_TABLE, prefix->to, ROUTES_DEVICE);
    }

    size_t taken = out->routes.size / sizeof(struct routes_route);
    const struct routes_route *links = (const struct routes_route *)connected->data;
    add_exception(&plan, taken, &multicast_and_broadcast);
    for (size_t i = 0; i < connected->size / sizeof *links; i++) {
        if (links[i].index != tun->index && !covers_nodes(wish, &links[i].to))
            add_exception(&plan, taken, &links[i].to);
    }
    for (size_t i = 0; (prefix = next_in(&wish->local, i)); i++)
        add_exception(&plan, taken, &prefix->to);
}

void layout_wish_free(struct layout_wish *wish)
{
    buffer_free(&wish->routed);
    buffer_free(&wish->steered);
    buffer_free(&wish->local);
    buffer_free(&wish->nodes);
}
