#include "services/mesh/dataplane/keyring.h"

#include <stdlib.h>

#include "lib/base/memory.h"

void keyring_add(struct keyring *keyring, unsigned tunnel, const struct tunnel_child *keys)
{
    struct keyring_child *child = memory_zeroed(sizeof *child);
    child->tunnel = tunnel;
    esp_init(&child->in, keys->spi_in, keys->cipher, keys->key_in);
    esp_init(&child->out, keys->spi_out, keys->cipher, keys->key_out);
    child->narrowed = keys->narrowed;
    child->local = keys->local;
    child->remote = keys->remote;
    pthread_mutex_init(&child->lock, NULL);
    struct keyring_child **bucket = &keyring->buckets[keys->spi_in % KEYRING_BUCKETS];
    child->next = *bucket;
    *bucket = child;
}

struct keyring_child *keyring_find(const struct keyring *keyring, uint32_t spi_in)
{
    struct keyring_child *child = keyring->buckets[spi_in % KEYRING_BUCKETS];
    while (child && child->in.spi != spi_in)
        child = child->next;
    return child;
}

void keyring_remove(struct keyring *keyring, struct keyring_child *child)
{
    struct keyring_child **link = &keyring->buckets[child->in.spi % KEYRING_BUCKETS];
    while (*link != child)
        link = &(*link)->next;
    *link = child->next;
    pthread_mutex_destroy(&child->lock);
    esp_wipe(&child->in);
    esp_wipe(&child->out);
    free(child);
}

void keyring_clear(struct keyring *keyring)
{
    for (size_t i = 0; i < KEYRING_BUCKETS; i++)
        for (struct keyring_child *child = keyring->buckets[i], *next; child; child = next) {
            next = child->next;
            keyring_remove(keyring, child);
        }
}

uint32_t keyring_claim(struct keyring_child *child, size_t count)
{
    uint64_t last = atomic_fetch_add_explicit(&child->sequence, count, memory_order_relaxed);
    return last + count <= UINT32_MAX ? (uint32_t)(last + 1) : 0;
}

uint64_t keyring_highest(struct keyring_child *child)
{
    pthread_mutex_lock(&child->lock);
    uint64_t heard = child->replay.highest;
    pthread_mutex_unlock(&child->lock);
    uint64_t sent = child->sequence;
    return heard > sent ? heard : sent;
}
