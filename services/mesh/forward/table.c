#include "services/mesh/forward/table.h"

#include <stdlib.h>
#include <string.h>

#include "lib/base/memory.h"

/* A path that starts with this node's own waypoint is already there. */
static struct forward_policy copy_policy(const struct forward_table *table,
                                         const struct forward_policy *policy)
{
    struct forward_policy copy = *policy;
    size_t skip = 0;
    while (skip < policy->segment_count &&
           table_is_ours(table, bits_of(&policy->segments[skip]), OVERLAY_END))
        skip++;
    copy.segment_count -= skip;
    memcpy(copy.segments, policy->segments + skip, copy.segment_count * sizeof *copy.segments);
    if (copy.segment_count && !overlay_contains(&copy.segments[copy.segment_count - 1]))
        copy.foreign_exit = true;
    return copy;
}

static void take_policies(struct forward_table *table, const struct forward_plan *plan)
{
    size_t count = table->policy_count = plan->policy_count, sid_count = 0;
    table->policies = memory_resize(NULL, count + 1, sizeof *table->policies);
    table->selectors = memory_resize(NULL, count + 1, sizeof *table->selectors);
    struct forward_route *sids =
        memory_resize(NULL, count * FORWARD_SEGMENTS_MAX + 1, sizeof *sids);
    for (size_t i = 0; i < count; i++) {
        const struct forward_policy *policy = &plan->policies[i];
        table->policies[i] = copy_policy(table, policy);
        table->selectors[i] =
            (struct table_selector){bits_prefix(&policy->from), bits_prefix(&policy->to),
                                    policy->to.address.family == AF_INET6};
        for (size_t k = 0; k < policy->segment_count; k++)
            sids[sid_count++] = (struct forward_route){.to = {policy->segments[k], 128}};
    }
    lpm_build(&table->named_sids, AF_INET6, sids, sid_count);
    free(sids);
}

static void build_routes(struct table_routes *out, const struct forward_route *routes, size_t count)
{
    lpm_build(&out->ipv4, AF_INET, routes, count);
    lpm_build(&out->ipv6, AF_INET6, routes, count);
}

static void free_routes(struct table_routes *routes)
{
    lpm_free(&routes->ipv6);
    lpm_free(&routes->ipv4);
}

static void take_routes(struct forward_table *table, const struct forward_plan *plan)
{
    struct forward_route *accepted = memory_resize(NULL, plan->route_count + 1, sizeof *accepted);
    size_t count = 0;
    for (size_t i = 0; i < plan->route_count; i++) {
        if (!plan->routes[i].for_others)
            accepted[count++] = plan->routes[i];
    }
    build_routes(&table->all, plan->routes, plan->route_count);
    table->has_unaccepted = count < plan->route_count;
    if (table->has_unaccepted)
        build_routes(&table->accepted, accepted, count);
    free(accepted);
}

struct forward_table *forward_table_new(const struct forward_plan *plan)
{
    struct forward_table *table = memory_zeroed(sizeof *table);
    table->node = bits_of(&plan->node).high;
    table->probe = overlay_address(&plan->node, OVERLAY_PROBE);
    table->ipv4 = plan->ipv4;
    table->relay = plan->relay;
    table->exit = plan->exit;
    table->accept_routes = plan->accept_routes;
    table->reserved = bits_prefix(&plan->reserved);
    if (plan->routers)
        memcpy(table->routers, plan->routers, sizeof table->routers);
    take_routes(table, plan);
    take_policies(table, plan);
    return table;
}

void forward_table_free(struct forward_table *table)
{
    if (!table)
        return;
    lpm_free(&table->named_sids);
    free(table->selectors);
    free(table->policies);
    free_routes(&table->accepted);
    free_routes(&table->all);
    free(table);
}

bool table_is_sid(const struct forward_table *table, struct bits address)
{
    return table_has_role(address, OVERLAY_END) || table_has_role(address, OVERLAY_DT46) ||
           (table->policy_count && lpm_find(&table->named_sids, address, address, 0).found);
}

static inline struct lpm_match route_among(const struct forward_table *table,
                                           const struct table_routes *routes, struct bits from,
                                           struct bits to, bool ipv6, bool steered)
{
    if (!ipv6 && table_owns(table, to, false))
        return (struct lpm_match){true, FORWARD_HOST, 32, 0};
    if (!ipv6)
        return lpm_find(&routes->ipv4, to, from, 0);
    if (table_is_ours(table, to, OVERLAY_HOST))
        return (struct lpm_match){true, FORWARD_HOST, 128, 0};
    if (table_is_ours(table, to, OVERLAY_PROBE))
        return (struct lpm_match){true, FORWARD_SERVICE, 128, 0};
    unsigned shortest = table_in_overlay(to, true) ? OVERLAY_SPACE.prefix : steered;
    struct lpm_match match = lpm_find(&routes->ipv6, to, from, shortest);
    /* No neighbour can claim a part of our prefix. */
    bool claimed = to.high == table->node && match.port != FORWARD_HOST;
    return claimed ? (struct lpm_match){.port = FORWARD_DROP} : match;
}

struct lpm_match table_route(const struct forward_table *table, struct bits from, struct bits to,
                             bool ipv6, bool steered)
{
    return route_among(table, &table->all, from, to, ipv6, steered);
}

struct lpm_match table_accepted_route(const struct forward_table *table, struct bits from,
                                      struct bits to, bool ipv6)
{
    return route_among(table, table->has_unaccepted ? &table->accepted : &table->all, from, to,
                       ipv6, false);
}

/* Else a member could announce a part of a router's prefix and draw the host's traffic for it. What
 * no accepted route matches is in the TUN only by a policy, or because someone routed it there by
 * hand. */
struct lpm_match table_own_route(const struct forward_table *table, struct bits from,
                                 struct bits to, bool ipv6, bool steered)
{
    if (table->has_unaccepted) {
        struct lpm_match match = route_among(table, &table->accepted, from, to, ipv6, steered);
        if (match.found && match.port != FORWARD_HOST)
            return match;
    }
    return table_route(table, from, to, ipv6, steered);
}

const struct forward_policy *table_policy(const struct forward_table *table, struct bits from,
                                          struct bits to, bool ipv6)
{
    for (size_t i = 0; i < table->policy_count; i++) {
        const struct table_selector *selector = &table->selectors[i];
        if (bits_within(to, &selector->to) && bits_within(from, &selector->from) &&
            selector->ipv6 == ipv6)
            return &table->policies[i];
    }
    return NULL;
}

static struct lpm_match way_to_segment(const struct forward_table *table, const struct address *sid)
{
    struct lpm_match match =
        table_own_route(table, bits_of(&table->probe), bits_of(sid), true, true);
    return match.port < TUNNELS_MAX ? match : (struct lpm_match){.port = FORWARD_DROP};
}

struct lpm_match table_first_hop(const struct forward_table *table,
                                 const struct forward_policy *policy)
{
    return policy->segment_count ? way_to_segment(table, policy->segments)
                                 : (struct lpm_match){.port = FORWARD_DROP};
}

unsigned forward_table_segment_port(const struct forward_table *table, const struct address *sid)
{
    return way_to_segment(table, sid).port;
}

unsigned forward_table_port(const struct forward_table *table, const struct address *from,
                            const struct address *to)
{
    return table_route(table, bits_of(from), bits_of(to), to->family == AF_INET6, false).port;
}

static struct subnet subnet_around(const struct address *address, unsigned length)
{
    struct bits first = bits_prefix(&(struct subnet){*address, length}).first;
    return (struct subnet){bits_address(first, address->family == AF_INET6), length};
}

struct forward_reason forward_table_explain(const struct forward_table *table,
                                            const struct address *from, const struct address *to)
{
    bool ipv6 = to->family == AF_INET6;
    struct forward_reason reason = {0};
    struct lpm_match match = table_own_route(table, bits_of(from), bits_of(to), ipv6, false);
    if (!table_owns(table, bits_of(to), ipv6))
        reason.policy = table_policy(table, bits_of(from), bits_of(to), ipv6);
    if (reason.policy) {
        reason.policy_index = (size_t)(reason.policy - table->policies);
        match = table_first_hop(table, reason.policy);
        from = &table->probe;
        to = reason.policy->segments;
    }
    reason.routed = match.found;
    reason.route =
        (struct forward_route){subnet_around(to, match.to_length),
                               subnet_around(from, match.from_length), .port = match.port};
    return reason;
}
