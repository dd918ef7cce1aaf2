/* What a job's streams on one wire have moved and waited for. Safe from any thread. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "lib/os/machine.h"
#include "proto/job.h"
#include "proto/messages.h"
#include "services/transfer/compress/level.h"

struct link_stats {
    bool fast; /* known to carry 10 Gbit/s or more, as Thunderbolt does */
    _Atomic uint64_t sent, received;
    _Atomic int64_t saved;  /* by compression, both ways; below 0 if it has only added headers */
    _Atomic int64_t pulsed; /* clock_ns of this end's last pulse, on any stream */
    atomic_uint streams, most_streams;
    pthread_mutex_t lock;
    struct level level;
    unsigned compressors;           /* see compression_is_spare */
    struct msg_waits near, far;     /* this end's, and the peer's */
    uint64_t longest, most_writing; /* the greatest of any link_stats_life */
};

/* One end of one stream, so far. */
struct link_stats_life {
    uint64_t total, writing;
};

/* A stream has opened; it takes one off `streams` when it ends. */
void link_stats_enter(struct link_stats *stats);
void link_stats_add_waits(struct link_stats *stats, struct link_stats_life *life,
                          const struct msg_waits *waits, bool from_peer);
uint64_t link_stats_saved(const struct link_stats *stats);
/* Whether some streams take no work, as compression_is_spare has them. */
bool link_stats_has_spare_streams(struct link_stats *stats);
/* What limited the job on this wire. */
enum bottleneck link_stats_verdict(struct link_stats *stats);
/* Was a thread short of processor time during the `ns` between two readings? */
bool link_stats_cpu_was_short(struct machine_load before, struct machine_load after, uint64_t ns);
