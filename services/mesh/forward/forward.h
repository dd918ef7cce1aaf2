/* The step between tunnels: where one IP packet goes next, and what is done to it on the way. No
 * I/O. */
#pragma once

#include "services/mesh/forward/table.h"

struct forward_verdict {
    unsigned port;
    enum forward_drop drop; /* with FORWARD_DROP */
    bool untouched;         /* so the other segments of its TCP burst may follow it unasked */
};

/* Works in place, and allocates nothing. A packet for a tunnel is TUNNEL_MTU at most. With
 * FORWARD_SLOW the packet is as it came. */
struct forward_verdict forward_step(const struct forward_table *table, unsigned from,
                                    struct forward_packet *packet);

/* What the slow path remembers: fragments, and the rate of ICMP errors. Safe from any thread. */
struct forward_memory;
struct forward_memory *forward_memory_new(void);
void forward_memory_free(struct forward_memory *memory);

/* Makes ICMP errors and fragments, and reassembles. `emit` gets each resulting packet, valid during
 * the call, and each drop. */
typedef void forward_emit(void *context, struct forward_verdict verdict,
                          const struct forward_packet *packet);
void forward_slow(struct forward_memory *memory, const struct forward_table *table, unsigned from,
                  struct forward_packet *packet, int64_t now_ms, forward_emit *emit, void *context);

const char *forward_drop_name(enum forward_drop drop);
