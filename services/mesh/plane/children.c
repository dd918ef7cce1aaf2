#include "services/mesh/plane/children.h"

#include <stdlib.h>

#include "lib/memory.h"

void children_add(struct children *children, unsigned tunnel, const struct tunnel_child *keys)
{
    struct child *child = memory_zeroed(sizeof *child);
    child->tunnel = tunnel;
    esp_init(&child->in, keys->spi_in, keys->cipher, keys->key_in);
    esp_init(&child->out, keys->spi_out, keys->cipher, keys->key_out);
    child->narrowed = keys->narrowed;
    child->local = keys->local;
    child->remote = keys->remote;
    pthread_mutex_init(&child->lock, NULL);
    struct child **bucket = &children->buckets[keys->spi_in % CHILDREN_BUCKETS];
    child->next = *bucket;
    *bucket = child;
}

struct child *children_find(const struct children *children, uint32_t spi_in)
{
    struct child *child = children->buckets[spi_in % CHILDREN_BUCKETS];
    while (child && child->in.spi != spi_in)
        child = child->next;
    return child;
}

void children_remove(struct children *children, struct child *child)
{
    struct child **link = &children->buckets[child->in.spi % CHILDREN_BUCKETS];
    while (*link != child)
        link = &(*link)->next;
    *link = child->next;
    pthread_mutex_destroy(&child->lock);
    esp_wipe(&child->in);
    esp_wipe(&child->out);
    free(child);
}

void children_clear(struct children *children)
{
    for (size_t i = 0; i < CHILDREN_BUCKETS; i++)
        for (struct child *child = children->buckets[i], *next; child; child = next) {
            next = child->next;
            children_remove(children, child);
        }
}

uint32_t children_claim(struct child *child, size_t count)
{
    uint64_t last = atomic_fetch_add_explicit(&child->sequence, count, memory_order_relaxed);
    return last + count <= UINT32_MAX ? (uint32_t)(last + 1) : 0;
}

uint64_t children_highest(struct child *child)
{
    pthread_mutex_lock(&child->lock);
    uint64_t heard = child->replay.highest;
    pthread_mutex_unlock(&child->lock);
    uint64_t sent = child->sequence;
    return heard > sent ? heard : sent;
}
