/* Keeps each flow in order while threads work on batches from one source side by side. A batch gets
 * a serial number as it is read. Its packets leave once no earlier batch can hold one of its flows.
 * A set of flows is a 64-bit mask, in which each flow is hashed to a bit. */
#pragma once

#include <pthread.h>
#include <stdint.h>

/* How far a batch may run ahead of the oldest: near enough that it never pushes that one's packets
 * out of a replay window. */
#define FLOW_ORDER_OPEN_MAX 8
#define FLOW_ORDER_ALL UINT64_MAX

struct flow_order {
    pthread_mutex_t lock;
    pthread_cond_t moved;
    uint64_t oldest, next;
    uint64_t flows[FLOW_ORDER_OPEN_MAX]; /* by serial: all until they are known, none when done */
};

void flow_order_init(struct flow_order *order);
void flow_order_destroy(struct flow_order *order);

uint64_t flow_order_begin(struct flow_order *order);
/* States all flows that the batch will ever have, and waits until no earlier batch has any of
 * them. */
void flow_order_wait(struct flow_order *order, uint64_t serial, uint64_t flows);
void flow_order_finish(struct flow_order *order, uint64_t serial);

static inline uint64_t flow_order_bit(uint32_t flow)
{
    return UINT64_C(1) << flow % 64;
}
