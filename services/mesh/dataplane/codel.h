/* When to drop a packet from a queue that will not go down (RFC 8289). Start from {0}. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct codel {
    bool dropping;
    uint32_t drops, earlier_drops;
    int64_t late_until_ns, next_drop_ns;
};

/* Ask as packets leave. `late` says that the queue is longer than it should be. Drops begin once
 * that has lasted for `interval_ns`, and come ever faster until it ends. */
bool codel_wants_drop(struct codel *codel, bool late, int64_t now_ns, int64_t interval_ns);
