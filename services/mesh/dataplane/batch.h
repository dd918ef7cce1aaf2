/* One thread's packets on their way from a source to their ports. They leave encrypted through
 * tx.h, are written to the TUN, or are queued for the loop. */
#pragma once

#include "services/mesh/dataplane/internal.h"

#define BATCH_PACKETS 256
#define BATCH_SPACE ((size_t)512 * 1024)
#define BATCH_SPILL ((size_t)128 * 1024)
#define BATCH_INPUT ((size_t)UDP_BATCHES_MAX * UDP_SLOT_SIZE)
#define BATCH_PORTS (FORWARD_HOST + 1)

struct batch_buffers {
    uint8_t input[BATCH_INPUT];
    uint8_t space[BATCH_SPACE];
    uint8_t spill[BATCH_SPILL]; /* for what the slow path makes */
    uint8_t sealed[BATCH_PACKETS * TX_SEALED_MAX];
};

struct batch {
    struct dataplane *plane;
    unsigned thread;
    struct flow_order *order; /* NULL on the loop's thread */
    uint64_t serial;
    int64_t now_ns, arrived_ns;
    size_t count, space_used, spill_used, relayed;
    uint64_t flows;
    bool congested; /* the source is congested, so one packet is to be dropped */
    size_t most;    /* packets at once, since the owner last cleared it */
    struct tx_packet packets[BATCH_PACKETS];
    uint16_t ports[BATCH_PACKETS];
    struct tx_packet sorted[BATCH_PACKETS]; /* by port */
    uint16_t sealed_sizes[BATCH_PACKETS];
    uint8_t sealed_ecn[BATCH_PACKETS];
    struct batch_buffers *buffers;
};

struct batch *batch_new(struct dataplane *plane, unsigned thread);
void batch_free(struct batch *batch);
/* Between batches: gives the memory back to the system. */
void batch_release_memory(struct batch *batch);

/* `order` is the source's, or NULL on the loop's thread. */
void batch_begin(struct batch *batch, struct flow_order *order);
/* Makes room for `count` packets of `bytes` in all. Earlier results of batch_alloc become
 * invalid. */
void batch_reserve(struct batch *batch, size_t count, size_t bytes);
uint8_t *batch_alloc(struct batch *batch, size_t size);

/* Sends a packet from batch_alloc wherever the table says. True if the other segments of its GSO
 * packet may take the same way, by batch_add. */
bool batch_forward(struct batch *batch, unsigned from, uint8_t *packet, size_t size);
struct batch_way {
    unsigned port;
    uint32_t flow;
};
struct batch_way batch_last_way(const struct batch *batch);
void batch_add(struct batch *batch, struct batch_way way, uint8_t *packet, size_t size);

/* Sends or writes every packet. */
void batch_finish(struct batch *batch);
