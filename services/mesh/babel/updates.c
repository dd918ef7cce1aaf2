#include "services/mesh/babel/updates.h"

#include <stdlib.h>

#include "lib/base/memory.h"
#include "services/mesh/babel/output.h"
#include "services/mesh/babel/rib.h"

static const struct tlv retract_all = {
    .type = TLV_UPDATE, .metric = BABEL_INFINITY, .interval = UPDATE_INTERVAL / CENTISECOND};

static bool has_tunnel(const struct tunnel_set *set, unsigned tunnel)
{
    return set->words[tunnel / 64] >> tunnel % 64 & 1;
}

static void set_tunnel(struct tunnel_set *set, unsigned tunnel, bool present)
{
    uint64_t bit = (uint64_t)1 << tunnel % 64, *word = &set->words[tunnel / 64];
    *word = present ? *word | bit : *word & ~bit;
}

void updates_init(struct neighbour *neighbour)
{
    STAILQ_INIT(&neighbour->updates.queue);
    STAILQ_INIT(&neighbour->updates.unacked);
    neighbour->updates.dumped = -DUMP_SPACING;
    neighbour->updates.retracts_all = true;
}

bool updates_is_offered(const struct babel *babel, const struct rib_entry *entry)
{
    return entry->state == ENTRY_LOCAL || (entry->state == ENTRY_ROUTED && babel->relay);
}

/* With split horizon (3.7.4). */
static bool is_offered_to(const struct babel *babel, const struct rib_entry *entry, unsigned tunnel)
{
    return updates_is_offered(babel, entry) && entry->tunnel != tunnel;
}

static void enqueue(struct neighbour *neighbour, struct rib_entry *entry, unsigned copies)
{
    if (!neighbour->alive || has_tunnel(&entry->queued, neighbour->tunnel))
        return;
    struct pending_update *update = memory_zeroed(sizeof *update);
    *update = (struct pending_update){.entry = entry, .copies = copies};
    STAILQ_INSERT_TAIL(&neighbour->updates.queue, update, next);
    set_tunnel(&entry->queued, neighbour->tunnel, true);
    entry->undelivered++;
}

void updates_queue_reply(struct neighbour *neighbour, struct rib_entry *entry)
{
    enqueue(neighbour, entry, 0);
}

void updates_queue(struct babel *babel, struct rib_entry *entry, unsigned tunnel)
{
    if (tunnel != NO_TUNNEL && babel->by_tunnel[tunnel] &&
        (is_offered_to(babel, entry, tunnel) || has_tunnel(&entry->announced, tunnel)))
        enqueue(babel->by_tunnel[tunnel], entry, 0);
}

void updates_queue_all(struct babel *babel, struct rib_entry *entry)
{
    struct neighbour *neighbour;
    entry->announced_metric = entry->selected.metric;
    LIST_FOREACH (neighbour, &babel->neighbours, all)
        updates_queue(babel, entry, neighbour->tunnel);
}

/* Removes the first from the list. */
static bool pop(struct pending_updates *list, struct pending_update *out)
{
    struct pending_update *update = STAILQ_FIRST(list);
    if (!update)
        return false;
    STAILQ_REMOVE_HEAD(list, next);
    *out = *update;
    out->entry->undelivered--;
    free(update);
    return true;
}

static void free_packet(struct updates *updates, struct update_packet *packet)
{
    for (struct pending_update update; pop(&packet->pending, &update);)
        continue;
    STAILQ_REMOVE(&updates->unacked, packet, update_packet, next);
    updates->unacked_count--;
    free(packet);
}

void updates_ack(struct neighbour *neighbour, uint16_t opaque)
{
    struct update_packet *packet;
    STAILQ_FOREACH(packet, &neighbour->updates.unacked, next)
    {
        if (packet->opaque == opaque) {
            free_packet(&neighbour->updates, packet);
            return;
        }
    }
}

/* After the last copy a retraction may still not have arrived, so the prefix is held until the
 * neighbour's route has expired (3.5.4). */
static void retransmit(struct babel *babel, struct neighbour *neighbour,
                       struct update_packet *packet)
{
    for (struct pending_update update; pop(&packet->pending, &update);) {
        set_tunnel(&update.entry->announced, neighbour->tunnel, true);
        if (update.copies < UPDATE_COPIES)
            enqueue(neighbour, update.entry, update.copies);
        else if (update.entry->state == ENTRY_HELD && !update.entry->hold_prolonged) {
            update.entry->hold_until = babel->now + HOLD_TIME(UPDATE_INTERVAL);
            update.entry->hold_prolonged = true;
        }
    }
    if (packet->route_request && packet->route_request < UPDATE_COPIES) {
        neighbour->updates.route_request = packet->route_request + 1;
        neighbour->updates.retracts_all |= packet->retracts_all;
    }
    free_packet(&neighbour->updates, packet);
}

void updates_pause(struct babel *babel, struct neighbour *neighbour)
{
    struct updates *updates = &neighbour->updates;
    for (struct update_packet *packet; (packet = STAILQ_FIRST(&updates->unacked));)
        retransmit(babel, neighbour, packet);
    for (struct pending_update update; pop(&updates->queue, &update);)
        set_tunnel(&update.entry->queued, neighbour->tunnel, false);
}

void updates_dump_soon(struct babel *babel, struct neighbour *neighbour)
{
    struct updates *updates = &neighbour->updates;
    updates->dump_at = earlier(updates->dump_at, later(babel->now, updates->dumped + DUMP_SPACING));
}

void updates_resume(struct babel *babel, struct neighbour *neighbour)
{
    neighbour->updates.route_request = 1;
    updates_dump_soon(babel, neighbour);
}

static void dump(struct babel *babel, struct neighbour *neighbour)
{
    struct rib_entry *entry;
    TAILQ_FOREACH (entry, &babel->entries, all)
        updates_queue(babel, entry, neighbour->tunnel);
    neighbour->updates.dumped = babel->now;
    neighbour->updates.dump_at = babel->now + UPDATE_INTERVAL - UPDATE_MARGIN;
}

static void write_update(struct babel *babel, struct tlv_writer *writer, struct rib_entry *entry,
                         unsigned tunnel)
{
    bool offered = is_offered_to(babel, entry, tunnel);
    if (offered)
        rib_update_source(babel, entry);
    set_tunnel(&entry->queued, tunnel, false);
    set_tunnel(&entry->announced, tunnel, offered);
    tlv_write(writer, &(struct tlv){.type = TLV_UPDATE,
                                    .prefix = entry->prefix,
                                    .router_id = entry->selected.router_id,
                                    .seqno = entry->selected.seqno,
                                    .metric = offered ? entry->selected.metric : BABEL_INFINITY,
                                    .interval = UPDATE_INTERVAL / CENTISECOND});
}

static void send_packet(struct babel *babel, struct neighbour *neighbour)
{
    struct updates *updates = &neighbour->updates;
    struct tlv_writer writer = {0};
    struct update_packet *packet = memory_zeroed(sizeof *packet);
    STAILQ_INIT(&packet->pending);
    packet->opaque = updates->opaque++ & ~OPAQUE_PROBE;
    packet->deadline = babel->now + UPDATE_TIMEOUT + 2 * link_cost_recent_rtt(&neighbour->link);
    packet->route_request = updates->route_request;
    packet->retracts_all = updates->retracts_all;
    if (updates->retracts_all)
        tlv_write(&writer, &retract_all);
    if (updates->route_request)
        tlv_write(&writer, &(struct tlv){.type = TLV_ROUTE_REQUEST});
    updates->route_request = 0;
    updates->retracts_all = false;
    for (struct pending_update *update;
         tlv_write_has_room(&writer) && (update = STAILQ_FIRST(&updates->queue));) {
        STAILQ_REMOVE_HEAD(&updates->queue, next);
        STAILQ_INSERT_TAIL(&packet->pending, update, next);
        update->copies++;
        write_update(babel, &writer, update->entry, neighbour->tunnel);
    }
    tlv_write(&writer, &(struct tlv){.type = TLV_ACK_REQUEST,
                                     .opaque = packet->opaque,
                                     .interval = UPDATE_TIMEOUT / CENTISECOND / 2});
    STAILQ_INSERT_TAIL(&updates->unacked, packet, next);
    updates->unacked_count++;
    output_multicast(babel, neighbour, &writer);
}

static bool can_send(const struct updates *updates)
{
    return (updates->route_request || !STAILQ_EMPTY(&updates->queue)) &&
           updates->unacked_count < UPDATE_WINDOW;
}

int64_t updates_tick(struct babel *babel, struct neighbour *neighbour)
{
    struct updates *updates = &neighbour->updates;
    if (!neighbour->alive)
        return NEVER;
    struct update_packet *oldest;
    while ((oldest = STAILQ_FIRST(&updates->unacked)) && babel->now >= oldest->deadline)
        retransmit(babel, neighbour, oldest);
    if (babel->now >= updates->dump_at || updates->retracts_all)
        dump(babel, neighbour);
    if (babel->now >= updates->send_at && can_send(updates)) {
        updates->send_at = babel->now + UPDATE_SPACING;
        while (can_send(updates))
            send_packet(babel, neighbour);
    }
    oldest = STAILQ_FIRST(&updates->unacked);
    return earlier(earlier(updates->dump_at, oldest ? oldest->deadline : NEVER),
                   can_send(updates) ? updates->send_at : NEVER);
}

void updates_retract_all(struct babel *babel, struct neighbour *neighbour)
{
    struct tlv_writer writer = {0};
    tlv_write(&writer, &retract_all);
    output_multicast(babel, neighbour, &writer);
}
