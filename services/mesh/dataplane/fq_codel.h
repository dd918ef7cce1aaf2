/* Packets that wait for a tunnel whose wire is full: FQ-CoDel (RFC 8290, 8289). Flows take turns, a
 * flow that had nothing waiting goes first, and one that keeps a standing queue loses packets. No
 * I/O and no locking. */
#pragma once

#include "services/mesh/common/tunnel.h"

#define FQ_CODEL_SLOTS 8192 /* for all tunnels; none may hold more than it leaves free */
#define FQ_CODEL_FLOWS 256
#define FQ_CODEL_TARGET_NS INT64_C(5000000)
#define FQ_CODEL_INTERVAL_NS INT64_C(100000000)

struct fq_codel_pool;
struct fq_codel_pool *fq_codel_pool_new(void);
void fq_codel_pool_free(struct fq_codel_pool *pool);
/* Gives the memory back to the system, if nothing waits. */
void fq_codel_pool_release_memory(struct fq_codel_pool *pool);
/* By all tunnels, for want of room or for waiting too long. */
uint64_t fq_codel_pool_dropped(const struct fq_codel_pool *pool);

struct fq_codel;
struct fq_codel *fq_codel_new(struct fq_codel_pool *pool);
void fq_codel_free(struct fq_codel *fq);

/* Copies a packet of up to TUNNEL_MTU bytes. */
void fq_codel_add(struct fq_codel *fq, const uint8_t *packet, size_t size, uint32_t flow,
                  int64_t now_ns);
/* Copies the next packet to `out` and returns its size, or 0 if none waits. `quantum` is how many
 * bytes a flow sends in its turn. */
size_t fq_codel_take(struct fq_codel *fq, uint8_t out[TUNNEL_MTU], size_t quantum, int64_t now_ns);

/* When to drop a packet from a queue that will not go down (RFC 8289). Start from {0}. */
struct codel {
    bool dropping;
    uint32_t drops, earlier_drops;
    int64_t late_until_ns, next_drop_ns;
};

/* Ask as packets leave. `late` says that the queue is longer than it should be. Drops begin once
 * that has lasted for `interval_ns`, and come ever faster until it ends. */
bool codel_should_drop(struct codel *codel, bool late, int64_t now_ns, int64_t interval_ns);
