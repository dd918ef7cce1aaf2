#include "services/mesh/babel/advert.h"

#include <stdlib.h>

#include "lib/base/memory.h"
#include "services/mesh/babel/neighbour.h"
#include "services/mesh/babel/rib.h"

static const struct tlv retract_all = {
    .type = TLV_UPDATE, .metric = BABEL_INFINITY, .interval = UPDATE_INTERVAL / CENTISECOND};

static bool has(const struct tunnel_set *set, unsigned tunnel)
{
    return set->words[tunnel / 64] >> tunnel % 64 & 1;
}

static void mark(struct tunnel_set *set, unsigned tunnel, bool member)
{
    uint64_t bit = (uint64_t)1 << tunnel % 64, *word = &set->words[tunnel / 64];
    *word = member ? *word | bit : *word & ~bit;
}

void advert_open(struct neighbour *neighbour)
{
    STAILQ_INIT(&neighbour->adverts.queue);
    STAILQ_INIT(&neighbour->adverts.flights);
    neighbour->adverts.dumped = -DUMP_SPACING;
    neighbour->adverts.wipes = true;
}

bool advert_is_offered(const struct babel *babel, const struct rib_entry *entry)
{
    return entry->state == ENTRY_LOCAL || (entry->state == ENTRY_ROUTED && babel->relay);
}

/* With split horizon (3.7.4). */
static bool is_offered_to(const struct babel *babel, const struct rib_entry *entry, unsigned tunnel)
{
    return advert_is_offered(babel, entry) && entry->tunnel != tunnel;
}

static void enqueue(struct neighbour *neighbour, struct rib_entry *entry, unsigned copies)
{
    if (!neighbour->alive || has(&entry->queued, neighbour->tunnel))
        return;
    struct notice *notice = memory_zeroed(sizeof *notice);
    *notice = (struct notice){.entry = entry, .copies = copies};
    STAILQ_INSERT_TAIL(&neighbour->adverts.queue, notice, next);
    mark(&entry->queued, neighbour->tunnel, true);
    entry->undelivered++;
}

void advert_answer(struct neighbour *neighbour, struct rib_entry *entry)
{
    enqueue(neighbour, entry, 0);
}

void advert_to(struct babel *babel, struct rib_entry *entry, unsigned tunnel)
{
    if (tunnel != NO_TUNNEL && babel->by_tunnel[tunnel] &&
        (is_offered_to(babel, entry, tunnel) || has(&entry->told, tunnel)))
        enqueue(babel->by_tunnel[tunnel], entry, 0);
}

void advert_to_all(struct babel *babel, struct rib_entry *entry)
{
    struct neighbour *neighbour;
    entry->announced_metric = entry->chosen.metric;
    LIST_FOREACH (neighbour, &babel->neighbours, all)
        advert_to(babel, entry, neighbour->tunnel);
}

/* Takes the first off the list. */
static bool take(struct notices *notices, struct notice *out)
{
    struct notice *notice = STAILQ_FIRST(notices);
    if (!notice)
        return false;
    STAILQ_REMOVE_HEAD(notices, next);
    *out = *notice;
    out->entry->undelivered--;
    free(notice);
    return true;
}

static void land(struct adverts *adverts, struct flight *flight)
{
    for (struct notice notice; take(&flight->notices, &notice);)
        continue;
    STAILQ_REMOVE(&adverts->flights, flight, flight, next);
    adverts->flight_count--;
    free(flight);
}

void advert_ack(struct neighbour *neighbour, uint16_t opaque)
{
    struct flight *flight;
    STAILQ_FOREACH(flight, &neighbour->adverts.flights, next)
    {
        if (flight->opaque == opaque) {
            land(&neighbour->adverts, flight);
            return;
        }
    }
}

/* After the last copy a retraction may still not have arrived, so the prefix is held until the
 * neighbour's route has expired (3.5.4). */
static void repeat(struct babel *babel, struct neighbour *neighbour, struct flight *flight)
{
    for (struct notice notice; take(&flight->notices, &notice);) {
        mark(&notice.entry->told, neighbour->tunnel, true);
        if (notice.copies < UPDATE_COPIES)
            enqueue(neighbour, notice.entry, notice.copies);
        else if (notice.entry->state == ENTRY_HELD && !notice.entry->hold_prolonged) {
            notice.entry->hold_until = babel->now + HOLD_TIME(UPDATE_INTERVAL);
            notice.entry->hold_prolonged = true;
        }
    }
    if (flight->asks && flight->asks < UPDATE_COPIES) {
        neighbour->adverts.asks = flight->asks + 1;
        neighbour->adverts.wipes |= flight->wipes;
    }
    land(&neighbour->adverts, flight);
}

void advert_pause(struct babel *babel, struct neighbour *neighbour)
{
    struct adverts *adverts = &neighbour->adverts;
    for (struct flight *flight; (flight = STAILQ_FIRST(&adverts->flights));)
        repeat(babel, neighbour, flight);
    for (struct notice notice; take(&adverts->queue, &notice);)
        mark(&notice.entry->queued, neighbour->tunnel, false);
}

void advert_dump_soon(struct babel *babel, struct neighbour *neighbour)
{
    struct adverts *adverts = &neighbour->adverts;
    adverts->dump_at = earlier(adverts->dump_at, later(babel->now, adverts->dumped + DUMP_SPACING));
}

void advert_resume(struct babel *babel, struct neighbour *neighbour)
{
    neighbour->adverts.asks = 1;
    advert_dump_soon(babel, neighbour);
}

static void dump(struct babel *babel, struct neighbour *neighbour)
{
    struct rib_entry *entry;
    TAILQ_FOREACH (entry, &babel->entries, all)
        advert_to(babel, entry, neighbour->tunnel);
    neighbour->adverts.dumped = babel->now;
    neighbour->adverts.dump_at = babel->now + UPDATE_INTERVAL - UPDATE_MARGIN;
}

static void write_update(struct babel *babel, struct tlv_writer *writer, struct rib_entry *entry,
                         unsigned tunnel)
{
    bool offered = is_offered_to(babel, entry, tunnel);
    if (offered)
        rib_promise(babel, entry);
    mark(&entry->queued, tunnel, false);
    mark(&entry->told, tunnel, offered);
    tlv_write(writer, &(struct tlv){.type = TLV_UPDATE,
                                    .prefix = entry->prefix,
                                    .router_id = entry->chosen.router_id,
                                    .seqno = entry->chosen.seqno,
                                    .metric = offered ? entry->chosen.metric : BABEL_INFINITY,
                                    .interval = UPDATE_INTERVAL / CENTISECOND});
}

static void send_packet(struct babel *babel, struct neighbour *neighbour)
{
    struct adverts *adverts = &neighbour->adverts;
    struct tlv_writer writer = {0};
    struct flight *flight = memory_zeroed(sizeof *flight);
    STAILQ_INIT(&flight->notices);
    flight->opaque = adverts->opaque++ & ~OPAQUE_PROBE;
    flight->deadline = babel->now + UPDATE_TIMEOUT + 2 * gauge_recent_rtt(&neighbour->gauge);
    flight->asks = adverts->asks;
    flight->wipes = adverts->wipes;
    if (adverts->wipes)
        tlv_write(&writer, &retract_all);
    if (adverts->asks)
        tlv_write(&writer, &(struct tlv){.type = TLV_ROUTE_REQUEST});
    adverts->asks = 0;
    adverts->wipes = false;
    for (struct notice *notice;
         tlv_write_has_room(&writer) && (notice = STAILQ_FIRST(&adverts->queue));) {
        STAILQ_REMOVE_HEAD(&adverts->queue, next);
        STAILQ_INSERT_TAIL(&flight->notices, notice, next);
        notice->copies++;
        write_update(babel, &writer, notice->entry, neighbour->tunnel);
    }
    tlv_write(&writer, &(struct tlv){.type = TLV_ACK_REQUEST,
                                     .opaque = flight->opaque,
                                     .interval = UPDATE_TIMEOUT / CENTISECOND / 2});
    STAILQ_INSERT_TAIL(&adverts->flights, flight, next);
    adverts->flight_count++;
    neighbour_multicast(babel, neighbour, &writer);
}

static bool can_send(const struct adverts *adverts)
{
    return (adverts->asks || !STAILQ_EMPTY(&adverts->queue)) &&
           adverts->flight_count < UPDATE_WINDOW;
}

int64_t advert_tick(struct babel *babel, struct neighbour *neighbour)
{
    struct adverts *adverts = &neighbour->adverts;
    if (!neighbour->alive)
        return NEVER;
    struct flight *oldest;
    while ((oldest = STAILQ_FIRST(&adverts->flights)) && babel->now >= oldest->deadline)
        repeat(babel, neighbour, oldest);
    if (babel->now >= adverts->dump_at || adverts->wipes)
        dump(babel, neighbour);
    if (babel->now >= adverts->send_at && can_send(adverts)) {
        adverts->send_at = babel->now + UPDATE_SPACING;
        while (can_send(adverts))
            send_packet(babel, neighbour);
    }
    oldest = STAILQ_FIRST(&adverts->flights);
    return earlier(earlier(adverts->dump_at, oldest ? oldest->deadline : NEVER),
                   can_send(adverts) ? adverts->send_at : NEVER);
}

void advert_farewell(struct babel *babel, struct neighbour *neighbour)
{
    struct tlv_writer writer = {0};
    tlv_write(&writer, &retract_all);
    neighbour_multicast(babel, neighbour, &writer);
}
