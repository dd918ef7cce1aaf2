#include "services/mesh/dataplane/batch.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/clock.h"
#include "lib/base/memory.h"
#include "lib/os/pages.h"
#include "services/mesh/dataplane/flow.h"
#include "services/mesh/dataplane/gso.h"
#include "services/mesh/dataplane/narrow.h"
#include "services/mesh/forward/ipedit.h"

#define BULK_PACKETS 4 /* of one flow in one batch */
#define SEARCH_MAX 64  /* other flows' packets to look past for a flow's next */
#define CACHE_LINE 64
#define HEADROOM ((size_t)(FORWARD_HEADROOM + CACHE_LINE - 1) / CACHE_LINE * CACHE_LINE)
#define OVERHEAD (HEADROOM + ESP_TRAILER_MAX + CACHE_LINE - 1)

/* The packets of one port. */
struct run {
    unsigned port;
    struct tx_packet *packets;
    size_t count;
    struct udp_sender_load sealed;
};

struct emitter {
    struct batch *batch;
    unsigned from;
};

struct batch *batch_new(struct dataplane *plane, unsigned thread)
{
    struct batch *batch = memory_zeroed(sizeof *batch);
    batch->plane = plane;
    batch->thread = thread;
    batch->buffers = pages_map(sizeof *batch->buffers);
    return batch;
}

void batch_free(struct batch *batch)
{
    if (batch)
        pages_unmap(batch->buffers, sizeof *batch->buffers);
    free(batch);
}

void batch_release_memory(struct batch *batch)
{
    pages_release(batch->buffers, sizeof *batch->buffers);
}

void batch_begin(struct batch *batch, struct flow_order *order)
{
    batch->order = order;
    if (order)
        batch->serial = flow_order_begin(order);
    batch->arrived_ns = batch->now_ns = clock_ns();
}

/* Each port's packets stay in their order. */
static size_t sort_by_port(struct batch *batch, struct run *runs)
{
    uint8_t run_of[BATCH_PACKETS];
    size_t run_count = 0, at = 0;
    for (size_t i = 0; i < batch->count; i++) {
        if (!run_count || runs[at].port != batch->ports[i])
            for (at = 0; at < run_count && runs[at].port != batch->ports[i];)
                at++;
        if (at == run_count)
            runs[run_count++] = (struct run){.port = batch->ports[i], .packets = batch->packets};
        runs[at].count++;
        run_of[i] = (uint8_t)at;
    }
    if (run_count <= 1)
        return run_count;
    struct tx_packet *next = batch->sorted;
    for (size_t i = 0; i < run_count; i++) {
        runs[i].packets = next;
        next += runs[i].count;
        runs[i].count = 0;
    }
    for (size_t i = 0; i < batch->count; i++)
        runs[run_of[i]].packets[runs[run_of[i]].count++] = batch->packets[i];
    return run_count;
}

/* The flow that has most of the batch, if one has (Boyer and Moore's vote). */
static uint32_t likely_bulk_flow(const struct batch *batch)
{
    uint32_t flow = 0;
    for (size_t i = 0, lead = 0; i < batch->count; i++) {
        if (!lead)
            flow = batch->packets[i].flow;
        lead += flow == batch->packets[i].flow ? 1 : (size_t)-1;
    }
    return flow;
}

/* Drops one packet of a bulk flow: its first, so that those behind it show the gap at once. */
static void drop_bulk_packet(struct batch *batch)
{
    uint32_t flow = likely_bulk_flow(batch);
    size_t first = 0, count = 0;
    for (size_t i = 0; i < batch->count; i++)
        if (batch->packets[i].flow == flow && !count++)
            first = i;
    if (count < BULK_PACKETS)
        return;
    size_t after = --batch->count - first;
    memmove(&batch->packets[first], &batch->packets[first + 1], after * sizeof *batch->packets);
    memmove(&batch->ports[first], &batch->ports[first + 1], after * sizeof *batch->ports);
    counters_add(&batch->plane->counters, COUNTER_CONGESTED, 1);
}

static bool write_merged(struct dataplane *plane, struct gso_merge *merge)
{
    return tun_write(&plane->tun, merge->pieces, gso_merge_finish(merge));
}

static size_t write_singly(struct dataplane *plane, const struct tx_packet *packets, size_t count)
{
    size_t written = 0;
    for (size_t i = 0; i < count; i++) {
        struct gso_merge merge;
        gso_merge_start(&merge, packets[i].data, packets[i].size, false, false);
        written += write_merged(plane, &merge);
    }
    return written;
}

/* Moves the first packet, and those that join it, from `packets` to `joined`. */
static void gather(struct dataplane *plane, struct gso_merge *merge, struct tx_packet *packets,
                   size_t count, struct tx_packet *joined)
{
    gso_merge_start(merge, packets->data, packets->size, plane->merges_tcp, plane->merges_udp);
    joined[0] = packets[0];
    for (size_t i = 1, passed = 0; i < count && !merge->closed && passed < SEARCH_MAX; i++) {
        if (packets[i].flow != packets->flow || !packets[i].data) {
            passed++;
            continue;
        }
        if (!gso_merge_add(merge, packets[i].data, packets[i].size))
            return;
        joined[merge->count - 1] = packets[i];
        packets[i].data = NULL;
        passed = 0;
    }
}

/* Each flow in order, and in as few writes as it can. Uses `packets` up. */
static void write_to_tun(struct dataplane *plane, struct tx_packet *packets, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (!packets[i].data)
            continue;
        struct gso_merge merge;
        struct tx_packet joined[GSO_MERGE_PACKETS_MAX];
        gather(plane, &merge, packets + i, count - i, joined);
        if (write_merged(plane, &merge))
            continue;
        bool refused = merge.count > 1 && errno == EINVAL;
        size_t written = refused ? write_singly(plane, joined, merge.count) : 0;
        counters_add(&plane->counters, COUNTER_HOST_REFUSED, merge.count - written);
        if (written) {
            *(merge.tcp ? &plane->merges_tcp : &plane->merges_udp) = false;
            counters_add(&plane->counters, COUNTER_OFFLOADS_REFUSED, 1);
        }
    }
}

static void flush(struct batch *batch, uint64_t flows)
{
    struct dataplane *plane = batch->plane;
    struct run runs[BATCH_PACKETS];
    size_t run_count = sort_by_port(batch, runs), before = 0;
    for (struct run *run = runs; run < runs + run_count; before += run++->count)
        if (run->port != FORWARD_HOST)
            run->sealed =
                tx_seal(&plane->tunnels[run->port].tx, batch->thread, run->packets, run->count,
                        (struct tx_room){batch->buffers->sealed + before * TX_SEALED_MAX,
                                         batch->sealed_sizes + before, batch->sealed_ecn + before});
    if (batch->order)
        flow_order_wait(batch->order, batch->serial, flows);
    for (struct run *run = runs; run < runs + run_count; run++) {
        if (run->port == FORWARD_HOST)
            write_to_tun(plane, run->packets, run->count);
        else
            tx_send(&plane->tunnels[run->port].tx, run->packets, run->count, run->sealed,
                    batch->now_ns);
    }
    if (batch->count > batch->most)
        batch->most = batch->count;
    batch->count = batch->spill_used = 0;
    batch->flows = 0;
}

/* More packets of this batch follow, and they may belong to any flow. */
static void flush_early(struct batch *batch)
{
    flush(batch, FLOW_ORDER_ALL);
}

void batch_finish(struct batch *batch)
{
    if (batch->congested)
        drop_bulk_packet(batch);
    flush(batch, batch->flows);
    if (batch->order)
        flow_order_finish(batch->order, batch->serial);
    counters_add(&batch->plane->counters, COUNTER_RELAYED, batch->relayed);
    batch->space_used = batch->relayed = 0;
}

void batch_reserve(struct batch *batch, size_t count, size_t bytes)
{
    if (batch->space_used + bytes + count * OVERHEAD <= BATCH_SPACE)
        return;
    flush_early(batch);
    batch->space_used = 0;
}

static uint8_t *alloc_from(uint8_t *buffer, size_t *used, size_t size)
{
    uint8_t *place = buffer + *used + HEADROOM;
    *used += (size + OVERHEAD) / CACHE_LINE * CACHE_LINE;
    return place;
}

uint8_t *batch_alloc(struct batch *batch, size_t size)
{
    return alloc_from(batch->buffers->space, &batch->space_used, size);
}

void batch_add(struct batch *batch, struct batch_way way, uint8_t *packet, size_t size)
{
    if (batch->count == BATCH_PACKETS)
        flush_early(batch);
    batch->ports[batch->count] = (uint16_t)way.port;
    batch->packets[batch->count++] = (struct tx_packet){packet, (uint32_t)size, way.flow};
    batch->flows |= flow_order_bit(way.flow);
}

struct batch_way batch_last_way(const struct batch *batch)
{
    return (struct batch_way){batch->ports[batch->count - 1],
                              batch->packets[batch->count - 1].flow};
}

static uint8_t *spill(struct batch *batch, const uint8_t *packet, size_t size)
{
    if (batch->count == BATCH_PACKETS || batch->spill_used + size + OVERHEAD > BATCH_SPILL)
        flush_early(batch);
    return memcpy(alloc_from(batch->buffers->spill, &batch->spill_used, size), packet, size);
}

static void add_in_pieces(struct batch *batch, struct batch_way way, struct forward_packet packet,
                          size_t mtu)
{
    struct narrow_pieces pieces;
    narrow_split(packet.data, packet.size, mtu, batch->plane->tunnels[way.port].tx.piece_id++,
                 &pieces);
    for (size_t i = 0; i < pieces.count; i++)
        batch_add(batch, way, spill(batch, pieces.bytes[i], pieces.size), pieces.size);
    counters_add(&batch->plane->counters, COUNTER_SPLIT, 1);
}

static size_t mtu_of(const struct dataplane *plane, unsigned port)
{
    size_t mtu = port < TUNNELS_MAX ? plane->tunnels[port].tx.mtu : 0;
    return mtu ? mtu : TUNNEL_MTU;
}

/* So that a TCP connection across a narrow path needs no pieces. */
static void clamp_mss(struct forward_packet packet, size_t mtu)
{
    struct ipview view;
    if (mtu < TUNNEL_MTU && ipview_read(&view, packet.data, packet.size) && ipedit_is_syn(&view))
        ipedit_clamp_mss(packet.data, &view, mtu);
}

/* True if the packet has joined the batch as it is. */
static bool apply_verdict(struct batch *batch, unsigned from, struct forward_verdict verdict,
                          struct forward_packet packet)
{
    struct dataplane *plane = batch->plane;
    if (verdict.port == FORWARD_DROP) {
        counters_add_drop(&plane->counters, verdict.drop);
        return false;
    }
    if (verdict.port == FORWARD_SERVICE) {
        if (!control_queue_packet(plane->control, from, packet.data, packet.size,
                                  batch->arrived_ns))
            counters_add(&plane->counters, COUNTER_SERVICE_BUSY, 1);
        return false;
    }
    if (verdict.port != FORWARD_HOST) {
        if (!tx_admits(&plane->tunnels[verdict.port].tx, packet.data, packet.size,
                       &plane->counters))
            return false;
        batch->relayed += from < TUNNELS_MAX;
    }
    struct batch_way way = {verdict.port, flow_hash(packet.data, packet.size, plane->seed)};
    size_t mtu = mtu_of(plane, verdict.port);
    clamp_mss(packet, mtu_of(plane, from));
    clamp_mss(packet, mtu);
    if (verdict.port != FORWARD_HOST && packet.size > mtu) {
        add_in_pieces(batch, way, packet, mtu);
        return false;
    }
    batch_add(batch, way, packet.data, packet.size);
    return true;
}

static void emit(void *context, struct forward_verdict verdict, const struct forward_packet *made)
{
    const struct emitter *emitter = context;
    struct batch *batch = emitter->batch;
    struct forward_packet packet = *made;
    if (verdict.port < BATCH_PORTS)
        packet.data = spill(batch, made->data, made->size);
    apply_verdict(batch, emitter->from, verdict, packet);
}

bool batch_forward(struct batch *batch, unsigned from, uint8_t *packet, size_t size)
{
    struct dataplane *plane = batch->plane;
    struct forward_packet moving = {packet, size};
    struct forward_verdict verdict = {.port = FORWARD_DROP, .drop = FORWARD_NO_ROUTE};
    if (plane->table)
        verdict = forward_step(plane->table, from, &moving);
    if (verdict.port != FORWARD_SLOW)
        return apply_verdict(batch, from, verdict, moving) && verdict.untouched;
    forward_slow(plane->memory, plane->table, from, &moving, batch->now_ns / 1000000, emit,
                 &(struct emitter){batch, from});
    return false;
}
