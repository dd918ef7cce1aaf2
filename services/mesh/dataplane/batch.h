/* One thread's packets on their way from a source to their ports. */
#pragma once

#include "services/mesh/dataplane/parts.h"

#define BATCH_PACKETS 256
#define BATCH_SPACE ((size_t)512 * 1024)
#define BATCH_SPILL ((size_t)128 * 1024)
#define BATCH_INPUT ((size_t)UDP_BATCHES_MAX * UDP_SLOT_SIZE)
#define BATCH_PORTS (FORWARD_HOST + 1)

struct batch_buffers {
    uint8_t input[BATCH_INPUT];
    uint8_t space[BATCH_SPACE];
    uint8_t spill[BATCH_SPILL]; /* for what the slow path makes */
    uint8_t sealed[BATCH_PACKETS * OUTLET_SEALED_MAX];
};

struct batch {
    struct dataplane *plane;
    unsigned thread;
    struct turns *turns; /* NULL on the loop's thread */
    uint64_t ticket;
    int64_t now_ns, arrived_ns;
    size_t count, space_used, spill_used, relayed;
    uint64_t lanes;
    bool sheds;  /* a bulk flow is to lose one packet */
    size_t most; /* packets at once, since the owner last cleared it */
    struct outlet_packet packets[BATCH_PACKETS];
    uint16_t ports[BATCH_PACKETS];
    struct outlet_packet sorted[BATCH_PACKETS]; /* by port */
    uint16_t sealed_sizes[BATCH_PACKETS];
    struct batch_buffers *buffers;
};

struct batch *batch_new(struct dataplane *plane, unsigned thread);
void batch_free(struct batch *batch);
/* Between batches: gives the memory back to the system. */
void batch_rest(struct batch *batch);

/* Takes a ticket, if `turns` is not NULL. */
void batch_begin(struct batch *batch, struct turns *turns);
/* Makes sure of places for `count` packets of `bytes` in all. Earlier places become invalid. */
void batch_reserve(struct batch *batch, size_t count, size_t bytes);
uint8_t *batch_place(struct batch *batch, size_t size);

/* Sends a placed packet wherever the table says. True if the other segments of its burst may follow
 * it with batch_follow. */
bool batch_forward(struct batch *batch, unsigned from, uint8_t *packet, size_t size);
struct batch_way {
    unsigned port;
    uint32_t flow;
};
struct batch_way batch_last_way(const struct batch *batch);
void batch_follow(struct batch *batch, struct batch_way way, uint8_t *packet, size_t size);

/* Everything leaves. */
void batch_finish(struct batch *batch);
