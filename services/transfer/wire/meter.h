/* What a job's streams on one wire have moved and waited for. Safe from any thread. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "lib/os/load.h"
#include "proto/messages.h"

struct meter {
    _Atomic uint64_t sent, received;
    atomic_uint streams, most_streams;
    pthread_mutex_t lock;
    struct msg_waits near, far;     /* this end's, and the peer's */
    uint64_t longest, most_writing; /* the greatest of any meter_life */
};

/* One end of one stream, so far. */
struct meter_life {
    uint64_t total, writing;
};

/* A stream has opened; it takes one off `streams` when it ends. */
void meter_enter(struct meter *meter);
void meter_add_waits(struct meter *meter, struct meter_life *life, const struct msg_waits *waits,
                     bool from_peer);
/* What limited the job on this wire: msg_job_wire.limited_by. */
const char *meter_verdict(struct meter *meter);
/* Was a thread short of processor time during the `ns` between two readings? */
bool meter_cpu_was_short(struct load before, struct load after, uint64_t ns);
