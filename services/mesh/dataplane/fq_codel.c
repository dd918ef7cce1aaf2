#include "services/mesh/dataplane/fq_codel.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include "lib/base/memory.h"
#include "lib/os/pages.h"

/* Packets dropped at once, so that the search for the longest queue is rare. */
#define DROP_BATCH_MAX 64

struct slot {
    STAILQ_ENTRY(slot) link;
    int64_t added_ns;
    size_t size;
    uint8_t bytes[TUNNEL_MTU];
};
STAILQ_HEAD(slots, slot);

struct fq_codel_pool {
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

struct fq_codel {
    struct fq_codel_pool *pool;
    size_t count;
    struct queues new_flows, old_flows;
    struct queue queues[FQ_CODEL_FLOWS];
};

struct fq_codel_pool *fq_codel_pool_new(void)
{
    struct fq_codel_pool *pool = memory_zeroed(sizeof *pool);
    pool->slots = pages_map(FQ_CODEL_SLOTS * sizeof *pool->slots);
    STAILQ_INIT(&pool->spare);
    return pool;
}

void fq_codel_pool_free(struct fq_codel_pool *pool)
{
    pages_unmap(pool->slots, FQ_CODEL_SLOTS * sizeof *pool->slots);
    free(pool);
}

void fq_codel_pool_release_memory(struct fq_codel_pool *pool)
{
    if (pool->used || !pool->touched)
        return;
    pages_release(pool->slots, pool->touched * sizeof *pool->slots);
    pool->touched = 0;
    STAILQ_INIT(&pool->spare);
}

uint64_t fq_codel_pool_dropped(const struct fq_codel_pool *pool)
{
    return pool->dropped;
}

static struct slot *claim_slot(struct fq_codel_pool *pool)
{
    pool->used++;
    struct slot *slot = STAILQ_FIRST(&pool->spare);
    if (!slot)
        return &pool->slots[pool->touched++];
    STAILQ_REMOVE_HEAD(&pool->spare, link);
    return slot;
}

static void remove_first(struct fq_codel *fq, struct queue *queue)
{
    struct slot *slot = STAILQ_FIRST(&queue->slots);
    STAILQ_REMOVE_HEAD(&queue->slots, link);
    STAILQ_INSERT_HEAD(&fq->pool->spare, slot, link);
    queue->count--;
    fq->count--;
    fq->pool->used--;
}

static void drop_first(struct fq_codel *fq, struct queue *queue)
{
    remove_first(fq, queue);
    fq->pool->dropped++;
}

struct fq_codel *fq_codel_new(struct fq_codel_pool *pool)
{
    struct fq_codel *fq = memory_zeroed(sizeof *fq);
    fq->pool = pool;
    STAILQ_INIT(&fq->new_flows);
    STAILQ_INIT(&fq->old_flows);
    for (size_t i = 0; i < FQ_CODEL_FLOWS; i++)
        STAILQ_INIT(&fq->queues[i].slots);
    return fq;
}

void fq_codel_free(struct fq_codel *fq)
{
    for (size_t i = 0; fq && i < FQ_CODEL_FLOWS; i++)
        while (fq->queues[i].count)
            drop_first(fq, &fq->queues[i]);
    free(fq);
}

/* RFC 8290 4.1. */
static void drop_from_longest(struct fq_codel *fq)
{
    struct queue *longest = fq->queues;
    for (size_t i = 1; i < FQ_CODEL_FLOWS; i++)
        if (fq->queues[i].count > longest->count)
            longest = &fq->queues[i];
    for (size_t i = 0; i < DROP_BATCH_MAX && i < longest->count; i++)
        drop_first(fq, longest);
}

void fq_codel_add(struct fq_codel *fq, const uint8_t *packet, size_t size, uint32_t flow,
                  int64_t now_ns)
{
    struct fq_codel_pool *pool = fq->pool;
    if (fq->count >= FQ_CODEL_SLOTS - pool->used)
        drop_from_longest(fq);
    if (pool->used == FQ_CODEL_SLOTS) {
        pool->dropped++;
        return;
    }
    struct slot *slot = claim_slot(pool);
    slot->added_ns = now_ns;
    slot->size = size;
    memcpy(slot->bytes, packet, size);
    struct queue *queue = &fq->queues[flow % FQ_CODEL_FLOWS];
    STAILQ_INSERT_TAIL(&queue->slots, slot, link);
    queue->count++;
    fq->count++;
    if (!queue->listed) {
        queue->listed = true;
        queue->credit = TUNNEL_MTU;
        STAILQ_INSERT_TAIL(&fq->new_flows, queue, link);
    }
}

/* RFC 8289 5.6. The last packet is never late, so a queue is never dropped empty. */
static bool is_late(const struct queue *queue, int64_t now_ns)
{
    return queue->count > 1 && now_ns - STAILQ_FIRST(&queue->slots)->added_ns >= FQ_CODEL_TARGET_NS;
}

/* RFC 8290 4.2. An emptied new queue passes through the old list, or it could starve that list. */
static struct queue *next_queue(struct fq_codel *fq, size_t quantum)
{
    for (;;) {
        struct queues *list = STAILQ_EMPTY(&fq->new_flows) ? &fq->old_flows : &fq->new_flows;
        struct queue *queue = STAILQ_FIRST(list);
        if (!queue || (queue->count && queue->credit > 0))
            return queue;
        STAILQ_REMOVE_HEAD(list, link);
        queue->listed = queue->credit <= 0 || list == &fq->new_flows;
        if (queue->credit <= 0)
            queue->credit += (int32_t)quantum;
        if (queue->listed)
            STAILQ_INSERT_TAIL(&fq->old_flows, queue, link);
    }
}

size_t fq_codel_take(struct fq_codel *fq, uint8_t out[TUNNEL_MTU], size_t quantum, int64_t now_ns)
{
    struct queue *queue = next_queue(fq, quantum);
    if (!queue)
        return 0;
    while (codel_should_drop(&queue->codel, is_late(queue, now_ns), now_ns, FQ_CODEL_INTERVAL_NS))
        drop_first(fq, queue);
    const struct slot *slot = STAILQ_FIRST(&queue->slots);
    size_t size = slot->size;
    memcpy(out, slot->bytes, size);
    queue->credit -= (int32_t)size;
    remove_first(fq, queue);
    return size;
}

/* RFC 8289 5.5. A queue that was dropping a moment ago resumes at the rate that emptied it. */
static void start_dropping(struct codel *codel, int64_t now_ns, int64_t interval_ns)
{
    uint32_t last = codel->drops - codel->earlier_drops;
    bool recent = now_ns - codel->next_drop_ns < 16 * interval_ns;
    codel->drops = codel->earlier_drops = recent && last > 1 ? last : 1;
    codel->next_drop_ns = now_ns;
    codel->dropping = true;
}

bool codel_should_drop(struct codel *codel, bool late, int64_t now_ns, int64_t interval_ns)
{
    if (!late) {
        codel->late_until_ns = 0;
        codel->dropping = false;
        return false;
    }
    if (!codel->late_until_ns)
        codel->late_until_ns = now_ns + interval_ns;
    if (now_ns < (codel->dropping ? codel->next_drop_ns : codel->late_until_ns))
        return false;
    if (codel->dropping)
        codel->drops += codel->drops < UINT32_MAX;
    else
        start_dropping(codel, now_ns, interval_ns);
    codel->next_drop_ns += (int64_t)((double)interval_ns / sqrt(codel->drops));
    return true;
}
