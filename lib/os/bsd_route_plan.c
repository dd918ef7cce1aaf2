#include "lib/os/bsd_route_plan.h"

#include <stdlib.h>
#include <string.h>

#include "lib/base/memory.h"

/* Never ours. Darwin takes any route that holds the zero address for the default route, and would
 * then have no way left for our UDP. */
static const struct subnet reserved[] = {
    {{AF_INET, {0}}, 8}, {{AF_INET, {224}}, 3}, {{AF_INET6, {0}}, 16}, {{AF_INET6, {0xfe}}, 7}};

enum want {
    WANT_REFUSED,
    WANT_ROUTED,
    WANT_ALWAYS, /* routed, even where a link has the prefix */
};

struct planner {
    const struct routes_desired *desired;
    const struct bsd_route_host *host;
    struct bsd_route_plan plan;
    struct buffer wanted, installed; /* ours; until those are added, plan.table has the others' */
};

static struct bsd_route *route_at(const struct buffer *list, size_t place)
{
    struct bsd_route *routes = (void *)list->data;
    return place < list->size / sizeof *routes ? &routes[place] : NULL;
}

static const struct subnet *prefix_at(const struct buffer *list, size_t place)
{
    const struct routes_prefix *prefixes = (const void *)list->data;
    return place < list->size / sizeof *prefixes ? &prefixes[place].to : NULL;
}

static struct subnet half_of(struct subnet whole, unsigned which)
{
    whole.address.bytes[whole.prefix / 8] |= (uint8_t)(which << (7 - whole.prefix % 8));
    whole.prefix++;
    return whole;
}

static int compare_places(const void *a, const void *b)
{
    const struct bsd_route *x = a, *y = b;
    int order = memcmp(&x->to, &y->to, sizeof x->to);
    return order ? order : x->host - y->host;
}

static int compare_routes(const void *a, const void *b)
{
    const struct bsd_route *x = a, *y = b;
    int order = compare_places(a, b);
    return order ? order : (int)x->kind - (int)y->kind;
}

bool bsd_route_is_connected(const struct bsd_route_host *host, const struct subnet *to)
{
    const struct subnet *links = (const void *)host->connected.data;
    for (size_t i = 0; i < host->connected.size / sizeof *links; i++) {
        if (links[i].prefix > 1 && address_subnet_within(to, &links[i]))
            return true;
    }
    return false;
}

static void add_route(struct planner *self, struct subnet to, enum bsd_route_kind kind,
                      enum want want)
{
    bool to_tun = kind == BSD_ROUTE_TUN;
    struct bsd_route route = {to, kind, to_tun ? self->host->tun : 0,
                              .host = to_tun && bsd_route_is_full(&to), .tunnel = true};
    if (want != WANT_ALWAYS && bsd_route_is_connected(self->host, &to))
        return;
    const struct bsd_route *other;
    for (size_t i = 0; (other = route_at(&self->plan.table, i)); i++) {
        if (!other->scoped && compare_places(other, &route) == 0) {
            self->plan.lost = route.host ? to : self->plan.lost;
            return;
        }
    }
    buffer_add(&self->wanted, &route, sizeof route);
}

/* The prefix is rejected, and its two halves, or its one host, go to the TUN for as long as that is
 * there. Darwin takes no IPv4 route to an interface without an IPv4 address. */
static void add_whole(struct planner *self, struct subnet to, enum want want)
{
    add_route(self, to, BSD_ROUTE_REJECT, want);
    if (want == WANT_REFUSED || (to.address.family == AF_INET && !self->desired->ipv4.family))
        return;
    if (bsd_route_is_full(&to)) {
        add_route(self, to, BSD_ROUTE_TUN, want);
        return;
    }
    add_route(self, half_of(to, 0), BSD_ROUTE_TUN, want);
    add_route(self, half_of(to, 1), BSD_ROUTE_TUN, want);
}

/* Adds `part` of `whole`, in pieces that leave out what is reserved and what we announce. */
static void add_part(struct planner *self, struct subnet part, const struct subnet *whole,
                     enum want want)
{
    const struct subnet *hole;
    bool split = false;
    for (size_t i = 0;; i++) {
        bool is_reserved = i < COUNT_OF(reserved);
        hole =
            is_reserved ? &reserved[i] : prefix_at(&self->desired->local, i - COUNT_OF(reserved));
        if (!hole)
            break;
        if (!is_reserved && hole->prefix <= whole->prefix)
            continue;
        if (address_subnet_within(&part, hole))
            return;
        split = split || address_subnet_within(hole, &part);
    }
    for (unsigned i = 0; split && i < 2; i++)
        add_part(self, half_of(part, i), whole, want);
    if (!split)
        add_whole(self, part, want);
}

/* Any DHCP server can hand out a route, and would get in the clear what is ours. So a route to a
 * router on a link, inside the prefix, is beaten with longer ones. */
static void add_prefix(struct planner *self, const struct subnet *to, enum want want)
{
    const struct bsd_route *other;
    add_part(self, *to, to, want);
    for (size_t i = 0; (other = route_at(&self->plan.table, i)); i++) {
        if (other->kind != BSD_ROUTE_GATEWAY || other->tunnel || other->scoped ||
            !other->to.prefix || !address_subnet_within(&other->to, to))
            continue;
        for (unsigned n = 0; n < 2; n++)
            add_part(self, bsd_route_is_full(&other->to) ? other->to : half_of(other->to, n), to,
                     want);
    }
}

/* A link can advertise any prefix, so each node's address has a route of its own. Its IPv6 one
 * ends as ours does. */
static void add_desired(struct planner *self)
{
    const struct routes_desired *desired = self->desired;
    const struct subnet *to;
    add_whole(self, desired->overlay, WANT_ALWAYS);
    for (size_t i = 0; (to = prefix_at(&desired->nodes, i)); i++) {
        struct subnet node = address_as_subnet(&desired->ipv6);
        memcpy(node.address.bytes, to->address.bytes, to->prefix / 8);
        add_whole(self, to->address.family == AF_INET ? *to : node, WANT_ALWAYS);
    }
    for (size_t i = 0; (to = prefix_at(&desired->steered, i)); i++)
        add_prefix(self, to, WANT_ROUTED);
    for (size_t i = 0; (to = prefix_at(&desired->routed, i)); i++)
        add_prefix(self, to, WANT_ROUTED);
    for (size_t i = 0; (to = prefix_at(&desired->refused, i)); i++)
        add_prefix(self, to, WANT_REFUSED);
}

/* Of two in one place the reject route stays, since it belongs to the longer prefix. */
static void sort_unique(struct buffer *list)
{
    size_t count = list->size / sizeof(struct bsd_route), kept = 0;
    struct bsd_route *routes = (void *)(buffer_room(list, 1) - list->size);
    qsort(routes, count, sizeof *routes, compare_routes);
    for (size_t i = 0; i < count; i++) {
        if (!kept || compare_places(&routes[kept - 1], &routes[i]) != 0)
            routes[kept++] = routes[i];
    }
    list->size = kept * sizeof *routes;
}

static const struct bsd_route *in_place_of(const struct buffer *list, const struct bsd_route *route)
{
    size_t count = list->size / sizeof *route;
    return list->data ? bsearch(route, list->data, count, sizeof *route, compare_places) : NULL;
}

static void change(struct planner *self, const struct bsd_route *route, bool add)
{
    struct bsd_route_change item = {route->to, add, route->kind == BSD_ROUTE_REJECT};
    buffer_add(&self->plan.changes, &item, sizeof item);
}

/* What is new comes before what goes, so that traffic which both match is never without a route. */
static void list_changes(struct planner *self)
{
    const struct bsd_route *route;
    sort_unique(&self->wanted);
    sort_unique(&self->installed);
    for (size_t i = 0; (route = route_at(&self->wanted, i)); i++) {
        if (!in_place_of(&self->installed, route))
            change(self, route, true);
    }
    for (size_t i = 0; (route = route_at(&self->installed, i)); i++) {
        const struct bsd_route *next = in_place_of(&self->wanted, route);
        if (next && next->kind == route->kind && (!next->index || next->index == route->index))
            continue;
        change(self, route, false);
        if (next)
            change(self, next, true);
    }
}

struct bsd_route_plan bsd_route_plan(const struct routes_desired *desired,
                                     const struct bsd_route_host *host)
{
    struct planner self = {.desired = desired, .host = host};
    const struct bsd_route *found;
    for (size_t i = 0; (found = route_at(&host->found, i)); i++) {
        struct bsd_route route = *found;
        for (size_t n = 0; host->tunnels && n < host->tunnels->count; n++)
            route.tunnel = route.tunnel || host->tunnels->items[n].index == route.index;
        buffer_add(bsd_route_is_ours(&route) ? &self.installed : &self.plan.table, &route,
                   sizeof route);
    }
    if (desired)
        add_desired(&self);
    list_changes(&self);
    buffer_add(&self.plan.table, self.wanted.data, self.wanted.size);
    buffer_free(&self.wanted);
    buffer_free(&self.installed);
    return self.plan;
}

void bsd_route_plan_free(struct bsd_route_plan *plan)
{
    buffer_free(&plan->changes);
    buffer_free(&plan->table);
}

static unsigned rank(const struct bsd_route *route, unsigned heard_on)
{
    return (heard_on && route->index == heard_on) << 10 | (route->to.prefix + route->host) << 1 |
           !route->scoped;
}

int bsd_route_egress(const struct buffer *table, const struct address *to, unsigned heard_on)
{
    const struct bsd_route *route, *usual = NULL, *clear = NULL;
    bool heard_in_tunnel = false;
    for (size_t i = 0; (route = route_at(table, i)); i++) {
        heard_in_tunnel |= heard_on && route->tunnel && route->index == heard_on;
        if (!address_in_subnet(to, &route->to))
            continue;
        if (!route->scoped && (!usual || rank(route, 0) > rank(usual, 0)))
            usual = route;
        if (!route->tunnel && (!clear || rank(route, heard_on) > rank(clear, heard_on)))
            clear = route;
    }
    if (address_is_link_local(to))
        return heard_in_tunnel ? -1 : 0;
    if (usual && !usual->tunnel && !heard_in_tunnel)
        return 0;
    return clear ? (int)clear->index : -1;
}
