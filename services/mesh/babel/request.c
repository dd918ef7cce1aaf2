#include "services/mesh/babel/request.h"

#include "services/mesh/babel/advert.h"
#include "services/mesh/babel/neighbour.h"
#include "services/mesh/babel/rib.h"

static void send_request(struct babel *babel, const struct rib_entry *entry,
                         const struct request *request, unsigned hops, unsigned tunnel)
{
    neighbour_tell(babel, babel->by_tunnel[tunnel],
                   &(struct tlv){.type = TLV_SEQNO_REQUEST,
                                 .prefix = entry->prefix,
                                 .router_id = request->router_id,
                                 .seqno = request->seqno,
                                 .hops = hops});
}

/* A node that starves asks all who have a route. */
static void ask(struct babel *babel, struct rib_entry *entry, const struct route *best)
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
    /* A restarted router climbs back one number for each request, so progress is news too. */
    bool is_new = entry->asked.router_id != source->best.router_id || entry->asked.seqno != seqno ||
                  entry->asked_tunnel != route->tunnel || entry->asked_from != route->heard.seqno;
    if (is_new || babel->now >= entry->asked.sent + entry->ask_wait) {
        entry->asked = (struct request){.router_id = source->best.router_id, .seqno = seqno};
        entry->asked_tunnel = route->tunnel;
        entry->asked_from = route->heard.seqno;
        entry->ask_wait = is_new ? REQUEST_WAIT : earlier(2 * entry->ask_wait, REQUEST_WAIT_MAX);
        ask(babel, entry, route);
    }
    rib_wake(babel, entry->asked.sent + entry->ask_wait);
}

static bool satisfies(const struct distance *chosen, uint64_t router_id, uint16_t seqno)
{
    return chosen->router_id != router_id || !seqno_is_newer(seqno, chosen->seqno);
}

bool request_is_answered(struct rib_entry *entry)
{
    struct request *forwarded = &entry->forwarded;
    if (!forwarded->router_id)
        return false;
    if (satisfies(&entry->chosen, forwarded->router_id, forwarded->seqno)) {
        forwarded->router_id = 0;
        return true;
    }
    /* A step on the way, which the asker must see to ask again. */
    bool moved = entry->forwarded_from != entry->chosen.seqno;
    entry->forwarded_from = entry->chosen.seqno;
    if (moved)
        forwarded->sent = 0;
    return moved;
}

/* 3.8.1.1 */
void request_handle_route(struct babel *babel, struct neighbour *from, const struct tlv *request)
{
    if (!request->prefix.to.address.family) {
        advert_dump_soon(babel, from);
        neighbour_greet_soon(babel, from);
        return;
    }
    struct rib_entry *entry = rib_find(babel, &request->prefix);
    if (entry)
        advert_answer(from, entry);
    else
        neighbour_tell(babel, from,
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
    entry->chosen.seqno = entry->own_seqno = is_young ? asked : entry->own_seqno + 1;
    advert_to_all(babel, entry);
}

/* The route in use if it can be, else the best feasible one, else the best. */
static unsigned forward_to(const struct babel *babel, const struct rib_entry *entry, unsigned asker)
{
    if (entry->tunnel != asker)
        return entry->tunnel;
    unsigned tunnel = NO_TUNNEL, least = 2 * BABEL_INFINITY;
    for (unsigned i = 0; i < entry->route_count; i++) {
        const struct route *route = &entry->routes[i];
        unsigned metric = rib_metric(babel, route);
        unsigned rank = metric + (rib_is_feasible(entry, route) ? 0 : BABEL_INFINITY);
        if (route->tunnel != asker && metric < BABEL_INFINITY && rank < least) {
            least = rank;
            tunnel = route->tunnel;
        }
    }
    return tunnel;
}

static void forward(struct babel *babel, struct rib_entry *entry, unsigned asker,
                    const struct tlv *request)
{
    struct request *last = &entry->forwarded;
    bool is_redundant = last->router_id == request->router_id &&
                        !seqno_is_newer(request->seqno, last->seqno) &&
                        babel->now < last->sent + REQUEST_REDUNDANT;
    unsigned tunnel = forward_to(babel, entry, asker);
    if (is_redundant || request->hops < 2 || tunnel == NO_TUNNEL)
        return;
    *last = (struct request){request->router_id, request->seqno, babel->now};
    entry->forwarded_from = entry->chosen.seqno;
    send_request(babel, entry, last, request->hops - 1u, tunnel);
}

/* 3.8.1.2 */
void request_handle_seqno(struct babel *babel, struct neighbour *from, const struct tlv *request)
{
    struct rib_entry *entry = rib_find(babel, &request->prefix);
    if (!entry || !advert_is_offered(babel, entry))
        return;
    if (satisfies(&entry->chosen, request->router_id, request->seqno))
        advert_answer(from, entry);
    else if (entry->state == ENTRY_LOCAL)
        raise_seqno(babel, entry, request->seqno);
    else
        forward(babel, entry, from->tunnel, request);
}
