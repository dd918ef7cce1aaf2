#include "services/mesh/dataplane/backlog.h"

#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include "lib/base/memory.h"
#include "lib/os/pages.h"
#include "services/mesh/dataplane/codel.h"

/* Packets dropped at once, so that the search for the longest queue is rare. */
#define SHED_MAX 64

struct slot {
    STAILQ_ENTRY(slot) link;
    int64_t added_ns;
    size_t size;
    uint8_t bytes[TUNNEL_MTU];
};
STAILQ_HEAD(slots, slot);

struct backlog_pool {
    struct slot *slots;
    struct slots spare; /* the most recently used first */
    size_t touched, used;
    uint64_t dropped;
};

struct queue {
    STAILQ_ENTRY(queue) link;
    struct slots slots;
    uint32_t count;
    int32_t credit;
    bool listed;
    struct codel codel;
};
STAILQ_HEAD(queues, queue);

struct backlog {
    struct backlog_pool *pool;
    size_t count;
    struct queues fresh, old;
    struct queue queues[BACKLOG_FLOWS];
};

struct backlog_pool *backlog_pool_new(void)
{
    struct backlog_pool *pool = memory_zeroed(sizeof *pool);
    pool->slots = pages_map(BACKLOG_SLOTS * sizeof *pool->slots);
    STAILQ_INIT(&pool->spare);
    return pool;
}

void backlog_pool_free(struct backlog_pool *pool)
{
    pages_unmap(pool->slots, BACKLOG_SLOTS * sizeof *pool->slots);
    free(pool);
}

void backlog_pool_rest(struct backlog_pool *pool)
{
    if (pool->used || !pool->touched)
        return;
    pages_release(pool->slots, pool->touched * sizeof *pool->slots);
    pool->touched = 0;
    STAILQ_INIT(&pool->spare);
}

uint64_t backlog_pool_dropped(const struct backlog_pool *pool)
{
    return pool->dropped;
}

static struct slot *claim_slot(struct backlog_pool *pool)
{
    pool->used++;
    struct slot *slot = STAILQ_FIRST(&pool->spare);
    if (!slot)
        return &pool->slots[pool->touched++];
    STAILQ_REMOVE_HEAD(&pool->spare, link);
    return slot;
}

static void remove_first(struct backlog *backlog, struct queue *queue)
{
    struct slot *slot = STAILQ_FIRST(&queue->slots);
    STAILQ_REMOVE_HEAD(&queue->slots, link);
    STAILQ_INSERT_HEAD(&backlog->pool->spare, slot, link);
    queue->count--;
    backlog->count--;
    backlog->pool->used--;
}

static void drop_first(struct backlog *backlog, struct queue *queue)
{
    remove_first(backlog, queue);
    backlog->pool->dropped++;
}

struct backlog *backlog_new(struct backlog_pool *pool)
{
    struct backlog *backlog = memory_zeroed(sizeof *backlog);
    backlog->pool = pool;
    STAILQ_INIT(&backlog->fresh);
    STAILQ_INIT(&backlog->old);
    for (size_t i = 0; i < BACKLOG_FLOWS; i++)
        STAILQ_INIT(&backlog->queues[i].slots);
    return backlog;
}

void backlog_free(struct backlog *backlog)
{
    for (size_t i = 0; backlog && i < BACKLOG_FLOWS; i++)
        while (backlog->queues[i].count)
            drop_first(backlog, &backlog->queues[i]);
    free(backlog);
}

/* RFC 8290 4.1. */
static void shed(struct backlog *backlog)
{
    struct queue *longest = backlog->queues;
    for (size_t i = 1; i < BACKLOG_FLOWS; i++)
        if (backlog->queues[i].count > longest->count)
            longest = &backlog->queues[i];
    for (size_t i = 0; i < SHED_MAX && i < longest->count; i++)
        drop_first(backlog, longest);
}

void backlog_add(struct backlog *backlog, const uint8_t *packet, size_t size, uint32_t flow,
                 int64_t now_ns)
{
    struct backlog_pool *pool = backlog->pool;
    if (backlog->count >= BACKLOG_SLOTS - pool->used)
        shed(backlog);
    if (pool->used == BACKLOG_SLOTS) {
        pool->dropped++;
        return;
    }
    struct slot *slot = claim_slot(pool);
    slot->added_ns = now_ns;
    slot->size = size;
    memcpy(slot->bytes, packet, size);
    struct queue *queue = &backlog->queues[flow % BACKLOG_FLOWS];
    STAILQ_INSERT_TAIL(&queue->slots, slot, link);
    queue->count++;
    backlog->count++;
    if (!queue->listed) {
        queue->listed = true;
        queue->credit = TUNNEL_MTU;
        STAILQ_INSERT_TAIL(&backlog->fresh, queue, link);
    }
}

/* RFC 8289 5.6. The last packet is never late, so a queue is never dropped empty. */
static bool is_late(const struct queue *queue, int64_t now_ns)
{
    return queue->count > 1 && now_ns - STAILQ_FIRST(&queue->slots)->added_ns >= BACKLOG_TARGET_NS;
}

/* RFC 8290 4.2. An emptied fresh queue passes through the old list, or it could starve that. */
static struct queue *next_queue(struct backlog *backlog, size_t quantum)
{
    for (;;) {
        struct queues *list = STAILQ_EMPTY(&backlog->fresh) ? &backlog->old : &backlog->fresh;
        struct queue *queue = STAILQ_FIRST(list);
        if (!queue || (queue->count && queue->credit > 0))
            return queue;
        STAILQ_REMOVE_HEAD(list, link);
        queue->listed = queue->credit <= 0 || list == &backlog->fresh;
        if (queue->credit <= 0)
            queue->credit += (int32_t)quantum;
        if (queue->listed)
            STAILQ_INSERT_TAIL(&backlog->old, queue, link);
    }
}

size_t backlog_take(struct backlog *backlog, uint8_t out[TUNNEL_MTU], size_t quantum,
                    int64_t now_ns)
{
    struct queue *queue = next_queue(backlog, quantum);
    if (!queue)
        return 0;
    while (codel_wants_drop(&queue->codel, is_late(queue, now_ns), now_ns, BACKLOG_INTERVAL_NS))
        drop_first(backlog, queue);
    const struct slot *slot = STAILQ_FIRST(&queue->slots);
    size_t size = slot->size;
    memcpy(out, slot->bytes, size);
    queue->credit -= (int32_t)size;
    remove_first(backlog, queue);
    return size;
}

size_t backlog_count(const struct backlog *backlog)
{
    return backlog->count;
}
