/* Packets that wait for a tunnel whose wire is full: FQ-CoDel (RFC 8290, 8289). Flows take turns, a
 * flow that had nothing waiting goes first, and one that keeps a standing queue loses packets. No
 * I/O and no locking. */
#pragma once

#include "services/mesh/common/tunnel.h"

#define BACKLOG_SLOTS 8192 /* for all tunnels; none may hold more than it leaves free */
#define BACKLOG_FLOWS 256
#define BACKLOG_TARGET_NS INT64_C(5000000)
#define BACKLOG_INTERVAL_NS INT64_C(100000000)

struct backlog_pool;
struct backlog_pool *backlog_pool_new(void);
void backlog_pool_free(struct backlog_pool *pool);
/* Gives the memory back to the system, if nothing waits. */
void backlog_pool_rest(struct backlog_pool *pool);
/* By all backlogs, for want of room or for waiting too long. */
uint64_t backlog_pool_dropped(const struct backlog_pool *pool);

struct backlog;
struct backlog *backlog_new(struct backlog_pool *pool);
void backlog_free(struct backlog *backlog);

/* Copies a packet of up to TUNNEL_MTU bytes. */
void backlog_add(struct backlog *backlog, const uint8_t *packet, size_t size, uint32_t flow,
                 int64_t now_ns);
/* Copies the next packet to `out` and returns its size, or 0 if none waits. `quantum` is how many
 * bytes a flow sends in its turn. */
size_t backlog_take(struct backlog *backlog, uint8_t out[TUNNEL_MTU], size_t quantum,
                    int64_t now_ns);
size_t backlog_count(const struct backlog *backlog);
