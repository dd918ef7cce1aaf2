/* How busy the processors are. */
#pragma once

#include <stdint.h>

/* Counters in nanoseconds; only the difference between two readings means anything. */
struct load {
    uint64_t machine_busy, machine_all; /* summed over the processors */
    uint64_t process, thread;
};

struct load load_read(void);
