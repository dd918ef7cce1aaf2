#include "services/mesh/babel/routes.h"

#include "lib/base/memory.h"
#include "proto/overlay.h"
#include "services/mesh/babel/output.h"
#include "services/mesh/babel/rib.h"
#include "services/mesh/babel/route_select.h"

#define ENTRIES_PER_TLV 8 /* how many can be walked in the time that one TLV takes */

static struct route *route_by(const struct rib_entry *entry, unsigned tunnel)
{
    for (unsigned i = 0; i < entry->route_count; i++) {
        if (entry->routes[i].tunnel == tunnel)
            return &entry->routes[i];
    }
    return NULL;
}

/* The prefixes of appendix C, and link-local ones. */
static bool is_martian(const struct subnet *subnet)
{
    static const struct subnet martians[] = {
        {{AF_INET, {0}}, 8},
        {{AF_INET, {127}}, 8},
        {{AF_INET, {169, 254}}, 16},
        {{AF_INET, {224}}, 3},
        {{AF_INET6, {0}}, 127},
        {{AF_INET6, {[10] = 0xff, 0xff}}, 96},
        {{AF_INET6, {0xfe, 0x80}}, 10},
        {{AF_INET6, {0xff}}, 8},
    };
    for (size_t i = 0; i < COUNT_OF(martians); i++) {
        if (address_subnet_within(subnet, &martians[i]))
            return true;
    }
    return false;
}

/* In the overlay there are only whole prefixes of other nodes, each under its own router id:
 * anything narrower would draw a node's traffic away from it. */
static bool is_acceptable(const struct babel *babel, const struct tlv *update)
{
    const struct babel_prefix *prefix = &update->prefix;
    if (update->router_id == babel->own_id || update->router_id == babel->subnets_id ||
        is_martian(&prefix->to) || is_martian(&prefix->from))
        return false;
    struct cursor bits = cursor_over(prefix->to.address.bytes, sizeof update->router_id);
    return !address_subnet_within(&prefix->to, &OVERLAY_SPACE) ||
           (prefix->to.prefix == OVERLAY_PREFIX_BITS && !prefix->from.prefix &&
            cursor_number(&bits, sizeof update->router_id) == update->router_id);
}

static bool has_room(unsigned its, unsigned all, unsigned all_max)
{
    return its < NEIGHBOUR_ROUTES_RESERVED || (its < NEIGHBOUR_ROUTES_MAX && all < all_max);
}

static struct route *add_route(struct babel *babel, struct neighbour *neighbour,
                               struct rib_entry *entry)
{
    entry->routes = memory_resize(entry->routes, entry->route_count + 1, sizeof *entry->routes);
    neighbour->route_count++;
    babel->route_count++;
    return &entry->routes[entry->route_count++];
}

static void remove_route(struct babel *babel, struct rib_entry *entry, struct route *route)
{
    babel->by_tunnel[route->tunnel]->route_count--;
    babel->route_count--;
    *route = entry->routes[--entry->route_count];
}

static void retract(struct babel *babel, struct rib_entry *entry, unsigned tunnel)
{
    struct route *route = route_by(entry, tunnel);
    if (!route)
        return;
    remove_route(babel, entry, route);
    route_select_run(babel, entry);
}

void routes_drop_neighbour(struct babel *babel, struct neighbour *neighbour)
{
    struct rib_entry *entry;
    if (!neighbour->route_count)
        return;
    neighbour->credit -= babel->entry_count / ENTRIES_PER_TLV;
    TAILQ_FOREACH (entry, &babel->entries, all)
        retract(babel, entry, neighbour->tunnel);
}

void routes_update(struct babel *babel, struct neighbour *neighbour, const struct tlv *update)
{
    unsigned tunnel = neighbour->tunnel;
    struct rib_entry *entry = rib_find(babel, &update->prefix);
    if (update->metric == BABEL_INFINITY || !is_acceptable(babel, update)) {
        if (entry)
            retract(babel, entry, tunnel);
        return;
    }
    struct route *route = entry ? route_by(entry, tunnel) : NULL;
    if ((!route && !has_room(neighbour->route_count, babel->route_count, ROUTES_MAX)) ||
        (!entry && !has_room(babel->prefixes_added[tunnel], babel->entry_count, PREFIXES_MAX)))
        return;
    entry = entry ? entry : rib_add(babel, &update->prefix, tunnel);
    route = route ? route : add_route(babel, neighbour, entry);
    int64_t interval = update->interval * CENTISECOND;
    *route = (struct route){.heard = {update->router_id, update->seqno, update->metric},
                            .tunnel = tunnel,
                            .refresh_at = babel->now + HOLD_TIME(interval) - interval,
                            .expires = babel->now + HOLD_TIME(interval)};
    rib_request_sweep(babel, route->refresh_at);
    route_select_run(babel, entry);
}

static void age_route(struct babel *babel, struct rib_entry *entry, struct route *route)
{
    if (babel->now >= route->expires) {
        remove_route(babel, entry, route);
        return;
    }
    if (babel->now >= route->refresh_at) { /* 3.8.2.3 */
        route->refresh_at = NEVER;
        if (route->tunnel == entry->tunnel)
            output_unicast(babel, babel->by_tunnel[route->tunnel],
                           &(struct tlv){.type = TLV_ROUTE_REQUEST, .prefix = entry->prefix});
    }
    rib_request_sweep(babel, earlier(route->refresh_at, route->expires));
}

static void age(struct babel *babel, struct rib_entry *entry)
{
    for (unsigned i = entry->route_count; i-- > 0;)
        age_route(babel, entry, &entry->routes[i]);
    for (unsigned i = entry->source_count; i-- > 0;) {
        if (babel->now >= entry->sources[i].expires)
            entry->sources[i] = entry->sources[--entry->source_count];
        else
            rib_request_sweep(babel, entry->sources[i].expires);
    }
}

void routes_sweep(struct babel *babel)
{
    babel->sweep_at = NEVER;
    babel->swept = babel->now;
    for (struct rib_entry *entry = TAILQ_FIRST(&babel->entries), *next; entry; entry = next) {
        next = TAILQ_NEXT(entry, all);
        age(babel, entry);
        route_select_run(babel, entry);
        if (entry->state != ENTRY_UNREACHABLE || entry->route_count || entry->source_count)
            continue;
        if (entry->undelivered)
            rib_request_sweep(babel, babel->now + SECONDS);
        else
            rib_remove(babel, entry);
    }
}
