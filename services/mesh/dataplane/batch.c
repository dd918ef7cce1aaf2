#include "services/mesh/dataplane/batch.h"

#include <stdlib.h>
#include <string.h>

#include "lib/base/clock.h"
#include "lib/base/memory.h"
#include "lib/os/pages.h"
#include "services/mesh/dataplane/deliver.h"
#include "services/mesh/dataplane/flow.h"

#define BULK_PACKETS 4 /* of one flow in one batch */
#define LINE 64
#define HEADROOM ((size_t)(FORWARD_HEADROOM + LINE - 1) / LINE * LINE)
#define OVERHEAD (HEADROOM + ESP_TRAILER_MAX + LINE - 1)

/* The packets of one port. */
struct run {
    unsigned port;
    struct outlet_packet *packets;
    size_t count;
    struct courier_load sealed;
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

void batch_rest(struct batch *batch)
{
    pages_release(batch->buffers, sizeof *batch->buffers);
}

void batch_begin(struct batch *batch, struct turns *turns)
{
    batch->turns = turns;
    if (turns)
        batch->ticket = turns_take(turns);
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
    struct outlet_packet *next = batch->sorted;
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

/* It takes the flow's first packet, so that those behind it show the gap at once. */
static void shed(struct batch *batch)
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
    tally_add(&batch->plane->tally, TALLY_CONGESTED, 1);
}

static void flush(struct batch *batch, uint64_t lanes)
{
    struct dataplane *plane = batch->plane;
    struct run runs[BATCH_PACKETS];
    size_t run_count = sort_by_port(batch, runs), before = 0;
    for (struct run *run = runs; run < runs + run_count; before += run++->count)
        if (run->port != FORWARD_HOST)
            run->sealed = outlet_seal(
                &plane->tunnels[run->port].outlet, batch->thread, run->packets, run->count,
                batch->buffers->sealed + before * OUTLET_SEALED_MAX, batch->sealed_sizes + before);
    if (batch->turns)
        turns_wait(batch->turns, batch->ticket, lanes);
    for (struct run *run = runs; run < runs + run_count; run++) {
        if (run->port == FORWARD_HOST)
            deliver_packets(plane, run->packets, run->count);
        else
            outlet_send(&plane->tunnels[run->port].outlet, run->packets, run->count, run->sealed,
                        batch->now_ns);
    }
    if (batch->count > batch->most)
        batch->most = batch->count;
    batch->count = batch->spill_used = 0;
    batch->lanes = 0;
}

/* More packets follow under the same ticket, and any lane may be theirs. */
static void flush_early(struct batch *batch)
{
    flush(batch, TURNS_ALL_LANES);
}

void batch_finish(struct batch *batch)
{
    if (batch->sheds)
        shed(batch);
    flush(batch, batch->lanes);
    if (batch->turns)
        turns_finish(batch->turns, batch->ticket);
    tally_add(&batch->plane->tally, TALLY_RELAYED, batch->relayed);
    batch->space_used = batch->relayed = 0;
}

void batch_reserve(struct batch *batch, size_t count, size_t bytes)
{
    if (batch->space_used + bytes + count * OVERHEAD <= BATCH_SPACE)
        return;
    flush_early(batch);
    batch->space_used = 0;
}

static uint8_t *cut(uint8_t *buffer, size_t *used, size_t size)
{
    uint8_t *place = buffer + *used + HEADROOM;
    *used += (size + OVERHEAD) / LINE * LINE;
    return place;
}

uint8_t *batch_place(struct batch *batch, size_t size)
{
    return cut(batch->buffers->space, &batch->space_used, size);
}

void batch_follow(struct batch *batch, struct batch_way way, uint8_t *packet, size_t size)
{
    if (batch->count == BATCH_PACKETS)
        flush_early(batch);
    batch->ports[batch->count] = (uint16_t)way.port;
    batch->packets[batch->count++] = (struct outlet_packet){packet, (uint32_t)size, way.flow};
    batch->lanes |= turns_lane(way.flow);
}

struct batch_way batch_last_way(const struct batch *batch)
{
    return (struct batch_way){batch->ports[batch->count - 1],
                              batch->packets[batch->count - 1].flow};
}

/* True if the packet has joined the batch. */
static bool obey(struct batch *batch, unsigned from, struct forward_verdict verdict,
                 struct forward_packet packet)
{
    struct dataplane *plane = batch->plane;
    if (verdict.port == FORWARD_DROP) {
        tally_drop(&plane->tally, verdict.drop);
        return false;
    }
    if (verdict.port == FORWARD_SERVICE) {
        if (!inbox_packet(plane->inbox, from, packet.data, packet.size, batch->arrived_ns))
            tally_add(&plane->tally, TALLY_SERVICE_BUSY, 1);
        return false;
    }
    if (verdict.port != FORWARD_HOST) {
        if (!outlet_admits(&plane->tunnels[verdict.port].outlet, packet.data, packet.size,
                           &plane->tally))
            return false;
        batch->relayed += from < TUNNELS_MAX;
    }
    struct batch_way way = {verdict.port, flow_hash(packet.data, packet.size, plane->seed)};
    batch_follow(batch, way, packet.data, packet.size);
    return true;
}

static void emit(void *context, struct forward_verdict verdict, const struct forward_packet *made)
{
    const struct emitter *emitter = context;
    struct batch *batch = emitter->batch;
    struct forward_packet packet = *made;
    if (verdict.port < BATCH_PORTS) {
        if (batch->count == BATCH_PACKETS ||
            batch->spill_used + packet.size + OVERHEAD > BATCH_SPILL)
            flush_early(batch);
        packet.data = cut(batch->buffers->spill, &batch->spill_used, packet.size);
        memcpy(packet.data, made->data, packet.size);
    }
    obey(batch, emitter->from, verdict, packet);
}

bool batch_forward(struct batch *batch, unsigned from, uint8_t *packet, size_t size)
{
    struct dataplane *plane = batch->plane;
    struct forward_packet moving = {packet, size};
    struct forward_verdict verdict = {.port = FORWARD_DROP, .drop = FORWARD_NO_ROUTE};
    if (plane->table)
        verdict = forward_step(plane->table, from, &moving);
    if (verdict.port != FORWARD_SLOW)
        return obey(batch, from, verdict, moving) && verdict.untouched;
    forward_slow(plane->memory, plane->table, from, &moving, batch->now_ns / 1000000, emit,
                 &(struct emitter){batch, from});
    return false;
}
