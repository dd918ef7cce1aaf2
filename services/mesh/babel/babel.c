#include "services/mesh/babel/babel.h"

#include <stdlib.h>
#include <string.h>

#include "lib/base/memory.h"
#include "proto/overlay.h"
#include "services/mesh/babel/ack_probe.h"
#include "services/mesh/babel/neighbour.h"
#include "services/mesh/babel/output.h"
#include "services/mesh/babel/request.h"
#include "services/mesh/babel/rib.h"
#include "services/mesh/babel/route_select.h"
#include "services/mesh/babel/routes.h"
#include "services/mesh/babel/updates.h"

#define ID_SIZE 8
#define SUBNETS_BIT ((uint64_t)1 << 48) /* makes fdf5 of a router id's fdf4 */

/* Jitter needs no more than a linear congruential generator. */
static uint32_t next_random(struct babel *babel)
{
    babel->random = babel->random * 6364136223846793005u + 1442695040888963407u;
    return babel->random >> 32;
}

struct babel *babel_new(const struct address *node, uint64_t seed, const struct babel_hooks *hooks,
                        int64_t now)
{
    struct babel *babel = memory_zeroed(sizeof *babel);
    struct cursor bits = cursor_over(node->bytes, ID_SIZE);
    babel->hooks = *hooks;
    babel->link_local = (struct address){AF_INET6, {0xfe, 0x80}};
    memcpy(babel->link_local.bytes + ID_SIZE, node->bytes, ID_SIZE);
    babel->own_id = cursor_number(&bits, ID_SIZE);
    babel->subnets_id = babel->own_id ^ SUBNETS_BIT;
    babel->random = seed;
    babel->relay = true;
    babel->now = babel->hello_at = now;
    babel->sweep_at = NEVER;
    LIST_INIT(&babel->neighbours);
    TAILQ_INIT(&babel->entries);
    for (unsigned tunnel = 0; tunnel < TUNNELS_MAX; tunnel++)
        babel->hello_seqnos[tunnel] = (uint16_t)next_random(babel);
    return babel;
}

void babel_free(struct babel *babel)
{
    struct neighbour *neighbour;
    if (!babel)
        return;
    LIST_FOREACH (neighbour, &babel->neighbours, all) {
        updates_retract_all(babel, neighbour);
        neighbour->alive = false;
        updates_pause(babel, neighbour);
    }
    rib_free(babel);
    for (unsigned tunnel = 0; tunnel < TUNNELS_MAX; tunnel++)
        free(babel->by_tunnel[tunnel]);
    free(babel);
}

/* Must come before Updates and acknowledgments are sent, since they promise what this node
 * forwards. */
static void report_changes(struct babel *babel)
{
    if (babel->changed)
        babel->hooks.changed(babel->hooks.context);
    babel->changed = false;
}

void babel_originate(struct babel *babel, const struct babel_origin *origins, size_t count,
                     bool relay, int64_t now)
{
    struct rib_entry *entry;
    bool role_changed = babel->relay != relay;
    babel->now = now;
    babel->relay = relay;
    for (size_t i = 0; i < count; i++) {
        struct babel_prefix prefix = origins[i].prefix;
        prefix.from.address.family = prefix.to.address.family;
        entry = rib_find(babel, &prefix);
        entry = entry ? entry : rib_add(babel, &prefix, NO_TUNNEL);
        if (!entry->wanted)
            route_select_originate(babel, entry,
                                   origins[i].own ? babel->own_id : babel->subnets_id);
        entry->wanted = true;
    }
    TAILQ_FOREACH (entry, &babel->entries, all) {
        if (entry->state == ENTRY_LOCAL && !entry->wanted)
            route_select_withdraw(babel, entry);
        else if (entry->state == ENTRY_ROUTED && role_changed)
            updates_queue_all(babel, entry);
        entry->wanted = false;
    }
    report_changes(babel);
}

void babel_link_down(struct babel *babel, unsigned tunnel, int64_t now)
{
    babel->now = now;
    if (babel->by_tunnel[tunnel])
        neighbour_free(babel, babel->by_tunnel[tunnel]);
    report_changes(babel);
}

void babel_link_up(struct babel *babel, unsigned tunnel, int64_t now)
{
    const struct neighbour *old = babel->by_tunnel[tunnel];
    struct link_cost link = old ? old->link : (struct link_cost){0};
    bool was_out = old && old->was_alive && !old->alive;
    babel_link_down(babel, tunnel, now);
    link_cost_inherit(&neighbour_new(babel, tunnel)->link, &link, was_out, now);
}

void babel_link_traffic(struct babel *babel, unsigned tunnel, uint64_t bytes, int64_t now)
{
    if (babel->by_tunnel[tunnel])
        link_cost_add_traffic(&babel->by_tunnel[tunnel]->link, bytes, now);
}

static void refill_credit(struct neighbour *neighbour, int64_t now)
{
    const int64_t price = SECONDS / NEIGHBOUR_TLVS_PER_SECOND;
    int64_t earned = (now - neighbour->credited_at) / price;
    neighbour->credited_at += earned * price;
    neighbour->credit = earlier(neighbour->credit + earned, NEIGHBOUR_TLVS_BURST);
}

static void handle_tlv(struct babel *babel, struct neighbour *from, const struct tlv *tlv,
                       int64_t arrived)
{
    switch (tlv->type) {
    case TLV_ACK_REQUEST:
        output_unicast(babel, from, &(struct tlv){.type = TLV_ACK, .opaque = tlv->opaque});
        break;
    case TLV_ACK:
        if (tlv->opaque & OPAQUE_PROBE)
            ack_probe_ack(babel, from, tlv->opaque, arrived);
        else
            updates_ack(from, tlv->opaque);
        break;
    case TLV_HELLO:
        neighbour_hello(babel, from, tlv);
        break;
    case TLV_IHU:
        neighbour_ihu(babel, from, tlv);
        break;
    case TLV_UPDATE:
        if (tlv->prefix.to.address.family)
            routes_update(babel, from, tlv);
        else
            routes_drop_neighbour(babel, from);
        break;
    case TLV_ROUTE_REQUEST:
        if (tlv->prefix.to.address.family) {
            request_handle_route(babel, from, tlv);
        } else {
            updates_dump_soon(babel, from);
            neighbour_hello_soon(babel, from);
        }
        break;
    case TLV_SEQNO_REQUEST:
        request_handle_seqno(babel, from, tlv);
        break;
    default:
        break;
    }
}

void babel_receive(struct babel *babel, unsigned tunnel, const uint8_t *packet, size_t size,
                   int64_t arrived, int64_t now)
{
    struct neighbour *from = babel->by_tunnel[tunnel];
    struct tlv_reader reader;
    struct tlv tlv, hello = {0}, ihu = {0};
    babel->now = now;
    if (!from)
        return;
    refill_credit(from, now);
    if (from->credit <= 0 || !tlv_read_start(&reader, &babel->link_local, packet, size))
        return;
    neighbour_heard(babel, from, &reader.sender);
    while (from->credit-- > 0 && tlv_read(&reader, &tlv)) {
        handle_tlv(babel, from, &tlv, arrived);
        if (tlv.stamped)
            *(tlv.type == TLV_HELLO ? &hello : &ihu) = tlv;
    }
    neighbour_stamps(babel, from, &hello, &ihu, arrived);
    report_changes(babel);
}

int64_t babel_tick(struct babel *babel, int64_t now)
{
    struct neighbour *neighbour;
    int64_t due = NEVER;
    babel->now = now;
    if (now >= babel->hello_at)
        babel->hello_at = now + HELLO_INTERVAL - next_random(babel) % HELLO_JITTER;
    LIST_FOREACH (neighbour, &babel->neighbours, all)
        due = earlier(due, neighbour_tick(babel, neighbour));
    if (now >= rib_sweep_at(babel))
        routes_sweep(babel);
    report_changes(babel);
    LIST_FOREACH (neighbour, &babel->neighbours, all) {
        due = earlier(due, updates_tick(babel, neighbour));
        output_flush(babel, neighbour);
    }
    return earlier(earlier(due, rib_sweep_at(babel)), now + SOURCE_LIFE);
}

static struct babel_route describe(const struct rib_entry *entry, const struct distance *distance)
{
    struct babel_route route = {.prefix = entry->prefix,
                                .router_id = distance->router_id,
                                .seqno = distance->seqno,
                                .metric = BABEL_INFINITY};
    struct address node = {.family = AF_INET6};
    for (int i = 0; i < ID_SIZE; i++)
        node.bytes[i] = (uint8_t)((route.router_id & ~SUBNETS_BIT) >> 8 * (ID_SIZE - 1 - i));
    if (overlay_contains(&node)) {
        route.node = node;
        route.own = !(route.router_id & SUBNETS_BIT);
    }
    return route;
}

void babel_each_route(const struct babel *babel,
                      void (*visit)(void *context, const struct babel_route *route), void *context)
{
    const struct rib_entry *entry;
    TAILQ_FOREACH (entry, &babel->entries, all) {
        for (unsigned i = 0; i < entry->route_count; i++) {
            const struct route *route = &entry->routes[i];
            struct babel_route shown = describe(entry, &route->heard);
            shown.tunnel = route->tunnel;
            shown.metric = rib_metric(babel, route);
            shown.selected = route->tunnel == entry->tunnel;
            shown.feasible = shown.selected || rib_is_feasible(entry, route);
            visit(context, &shown);
        }
        if (entry->state == ENTRY_HELD) {
            struct babel_route shown = describe(entry, &entry->selected);
            shown.held = true;
            visit(context, &shown);
        }
    }
}

struct babel_link babel_link(const struct babel *babel, unsigned tunnel)
{
    const struct neighbour *neighbour = babel->by_tunnel[tunnel];
    if (!neighbour)
        return (struct babel_link){.rtt_ms = -1, .cost = BABEL_INFINITY};
    const struct link_cost *link = &neighbour->link;
    return (struct babel_link){.heard = neighbour->alive,
                               .rtt_ms = link->count ? (double)link_cost_recent_rtt(link) / MS : -1,
                               .loss = link->loss,
                               .cost = neighbour->cost};
}
