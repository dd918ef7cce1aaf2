/* One writer to a destination, across all jobs of this process. Safe from any thread. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* A job that holds claims. One whose sender has fallen silent is asked to let go when another wants
 * the same file: that other is usually the same command, run again. */
struct claimant {
    _Atomic int64_t quiet_from; /* clock_ms after which it counts as silent; 0 for never */
    atomic_bool evicted;
};

struct claim;

/* Claims a temporary name in a folder; NULL if it is taken. `claimant` may be NULL. */
struct claim *claim_take(dev_t device, ino_t folder, const char *temporary,
                         struct claimant *claimant);
void claim_release(struct claim *claim);
