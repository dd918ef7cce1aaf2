/* Keeps each flow in order while threads work on batches from one source side by side. A batch
 * takes a ticket as it is read. Its packets leave once no earlier batch can hold one of its flows.
 * Flows are hashed to 64 lanes, a bit each. */
#pragma once

#include <pthread.h>
#include <stdint.h>

/* How far a batch may run ahead of the oldest: near enough that it never pushes that one's packets
 * out of a replay window. */
#define TURNS_OPEN_MAX 8
#define TURNS_ALL_LANES UINT64_MAX

struct turns {
    pthread_mutex_t lock;
    pthread_cond_t moved;
    uint64_t oldest, next;
    uint64_t lanes[TURNS_OPEN_MAX]; /* by ticket: all until they are known, none when done */
};

void turns_init(struct turns *turns);
void turns_destroy(struct turns *turns);

uint64_t turns_take(struct turns *turns);
/* States all lanes that the batch will ever use, and waits until they are clear. */
void turns_wait(struct turns *turns, uint64_t ticket, uint64_t lanes);
void turns_finish(struct turns *turns, uint64_t ticket);

static inline uint64_t turns_lane(uint32_t flow)
{
    return UINT64_C(1) << flow % 64;
}
