#include "services/mesh/babel/request.h"

#include "services/mesh/babel/output.h"
#include "services/mesh/babel/rib.h"
#include "services/mesh/babel/updates.h"

static void send_request(struct babel *babel, const struct rib_entry *entry,
                         const struct request *request, unsigned hops, unsigned tunnel)
{
    output_unicast(babel, babel->by_tunnel[tunnel],
                   &(struct tlv){.type = TLV_SEQNO_REQUEST,
                                 .prefix = entry->prefix,
                                 .router_id = request->router_id,
                                 .seqno = request->seqno,
                                 .hops = hops});
}

/* Without a feasible route, all neighbours that have a route are asked. */
static void send_own_request(struct babel *babel, struct rib_entry *entry, const struct route *best)
{
    entry->asked.sent = babel->now;
    for (unsigned i = 0; i < entry->route_count; i++) {
        const struct route *route = &entry->routes[i];
        if (route == best ||
            (entry->state != ENTRY_ROUTED && route->heard.router_id == best->heard.router_id &&
             rib_metric(babel, route) < BABEL_INFINITY))
            send_request(babel, entry, &entry->asked, REQUEST_HOPS, route->tunnel);
    }
}

void request_seqno(struct babel *babel, struct rib_entry *entry, const struct route *route)
{
    const struct source *source = route ? rib_source(entry, route->heard.router_id) : NULL;
    if (!source) {
        entry->asked.router_id = 0;
        return;
    }
    uint16_t seqno = source->best.seqno + 1;
    /* A restarted router gains one number for each request, so each step calls for a new
     * request. */
    bool is_new = entry->asked.router_id != source->best.router_id || entry->asked.seqno != seqno ||
                  entry->asked_tunnel != route->tunnel || entry->asked_from != route->heard.seqno;
    if (is_new || babel->now >= entry->asked.sent + entry->ask_wait) {
        entry->asked = (struct request){.router_id = source->best.router_id, .seqno = seqno};
        entry->asked_tunnel = route->tunnel;
        entry->asked_from = route->heard.seqno;
        entry->ask_wait = is_new ? REQUEST_WAIT : earlier(2 * entry->ask_wait, REQUEST_WAIT_MAX);
        send_own_request(babel, entry, route);
    }
    rib_request_sweep(babel, entry->asked.sent + entry->ask_wait);
}

static bool satisfies(const struct distance *selected, uint64_t router_id, uint16_t seqno)
{
    return selected->router_id != router_id || !seqno_is_newer(seqno, selected->seqno);
}

bool request_is_answered(struct rib_entry *entry)
{
    struct request *forwarded = &entry->forwarded;
    if (!forwarded->router_id)
        return false;
    if (satisfies(&entry->selected, forwarded->router_id, forwarded->seqno)) {
        forwarded->router_id = 0;
        return true;
    }
    /* The number has risen but not enough, which the requester must see in order to ask again. */
    bool moved = entry->forwarded_from != entry->selected.seqno;
    entry->forwarded_from = entry->selected.seqno;
    if (moved)
        forwarded->sent = 0;
    return moved;
}

/* 3.8.1.1, for one prefix. */
void request_handle_route(struct babel *babel, struct neighbour *from, const struct tlv *request)
{
    struct rib_entry *entry = rib_find(babel, &request->prefix);
    if (entry)
        updates_queue_reply(from, entry);
    else
        output_unicast(babel, from,
                       &(struct tlv){.type = TLV_UPDATE,
                                     .prefix = request->prefix,
                                     .router_id = babel->own_id,
                                     .interval = UPDATE_INTERVAL / CENTISECOND,
                                     .metric = BABEL_INFINITY});
}

/* Sequence numbers are not stored, so after a restart others remember a higher one and find this
 * node's routes unfeasible. For a while it therefore takes the number that is asked for, where
 * 3.8.1.2 allows only a step of one. */
static void raise_seqno(struct babel *babel, struct rib_entry *entry, uint16_t asked)
{
    bool is_young = babel->now - entry->local_since < CATCH_UP_TIME;
    entry->selected.seqno = entry->own_seqno = is_young ? asked : entry->own_seqno + 1;
    updates_queue_all(babel, entry);
}

/* The route in use if it can be, else the best feasible one, else the best. */
static unsigned forward_to(const struct babel *babel, const struct rib_entry *entry,
                           unsigned requester)
{
    if (entry->tunnel != requester)
        return entry->tunnel;
    unsigned tunnel = NO_TUNNEL, least = 2 * BABEL_INFINITY;
    for (unsigned i = 0; i < entry->route_count; i++) {
        const struct route *route = &entry->routes[i];
        unsigned metric = rib_metric(babel, route);
        unsigned rank = metric + (rib_is_feasible(entry, route) ? 0 : BABEL_INFINITY);
        if (route->tunnel != requester && metric < BABEL_INFINITY && rank < least) {
            least = rank;
            tunnel = route->tunnel;
        }
    }
    return tunnel;
}

static void forward(struct babel *babel, struct rib_entry *entry, unsigned requester,
                    const struct tlv *request)
{
    struct request *last = &entry->forwarded;
    bool is_redundant = last->router_id == request->router_id &&
                        !seqno_is_newer(request->seqno, last->seqno) &&
                        babel->now < last->sent + REQUEST_REDUNDANT;
    unsigned tunnel = forward_to(babel, entry, requester);
    if (is_redundant || request->hops < 2 || tunnel == NO_TUNNEL)
        return;
    *last = (struct request){request->router_id, request->seqno, babel->now};
    entry->forwarded_from = entry->selected.seqno;
    send_request(babel, entry, last, request->hops - 1u, tunnel);
}

/* 3.8.1.2 */
void request_handle_seqno(struct babel *babel, struct neighbour *from, const struct tlv *request)
{
    struct rib_entry *entry = rib_find(babel, &request->prefix);
    if (!entry || !updates_is_offered(babel, entry))
        return;
    if (satisfies(&entry->selected, request->router_id, request->seqno))
        updates_queue_reply(from, entry);
    else if (entry->state == ENTRY_LOCAL)
        raise_seqno(babel, entry, request->seqno);
    else
        forward(babel, entry, from->tunnel, request);
}
