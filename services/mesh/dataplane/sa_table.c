#include "services/mesh/dataplane/sa_table.h"

#include <stdlib.h>

#include "lib/base/memory.h"

void sa_table_add(struct sa_table *table, unsigned tunnel, const struct tunnel_child *keys)
{
    struct sa_table_entry *child = memory_zeroed(sizeof *child);
    child->tunnel = tunnel;
    esp_init(&child->in, keys->spi_in, keys->cipher, keys->key_in);
    esp_init(&child->out, keys->spi_out, keys->cipher, keys->key_out);
    child->narrowed = keys->narrowed;
    child->local = keys->local;
    child->remote = keys->remote;
    pthread_mutex_init(&child->lock, NULL);
    struct sa_table_entry **bucket = &table->buckets[keys->spi_in % SA_TABLE_BUCKETS];
    child->next = *bucket;
    *bucket = child;
}

struct sa_table_entry *sa_table_find(const struct sa_table *table, uint32_t spi_in)
{
    struct sa_table_entry *child = table->buckets[spi_in % SA_TABLE_BUCKETS];
    while (child && child->in.spi != spi_in)
        child = child->next;
    return child;
}

void sa_table_remove(struct sa_table *table, struct sa_table_entry *child)
{
    struct sa_table_entry **link = &table->buckets[child->in.spi % SA_TABLE_BUCKETS];
    while (*link != child)
        link = &(*link)->next;
    *link = child->next;
    pthread_mutex_destroy(&child->lock);
    esp_wipe(&child->in);
    esp_wipe(&child->out);
    free(child);
}

void sa_table_clear(struct sa_table *table)
{
    for (size_t i = 0; i < SA_TABLE_BUCKETS; i++)
        for (struct sa_table_entry *child = table->buckets[i], *next; child; child = next) {
            next = child->next;
            sa_table_remove(table, child);
        }
}

uint32_t sa_table_claim_sequence(struct sa_table_entry *child, size_t count)
{
    uint64_t last = atomic_fetch_add_explicit(&child->sequence, count, memory_order_relaxed);
    return last + count <= UINT32_MAX ? (uint32_t)(last + 1) : 0;
}

uint64_t sa_table_highest_sequence(struct sa_table_entry *child)
{
    pthread_mutex_lock(&child->lock);
    uint64_t heard = child->replay.highest;
    pthread_mutex_unlock(&child->lock);
    uint64_t sent = child->sequence;
    return heard > sent ? heard : sent;
}

bool replay_is_new(const struct replay *replay, uint32_t sequence)
{
    if (sequence > replay->highest)
        return true;
    if (sequence == 0 || replay->highest - sequence >= REPLAY_WINDOW)
        return false;
    return !(replay->seen[sequence / 64 % REPLAY_WORDS] >> sequence % 64 & 1);
}

bool replay_accept(struct replay *replay, uint32_t sequence)
{
    if (!replay_is_new(replay, sequence))
        return false;
    if (sequence > replay->highest) {
        uint32_t word = replay->highest / 64, entered = sequence / 64 - word;
        for (uint32_t i = 1; i <= entered && i <= REPLAY_WORDS; i++)
            replay->seen[(word + i) % REPLAY_WORDS] = 0;
        replay->highest = sequence;
    }
    replay->seen[sequence / 64 % REPLAY_WORDS] |= UINT64_C(1) << sequence % 64;
    return true;
}
