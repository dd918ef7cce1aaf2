#include "services/router/probe_cache.h"

#include <stdlib.h>

#include "lib/base/memory.h"

struct probe_entry *probe_cache_find(const struct probe_cache *cache,
                                     const struct candidate *candidate)
{
    for (size_t i = 0; i < cache->count; i++) {
        if (candidates_same(&cache->items[i].candidate, candidate))
            return &cache->items[i];
    }
    return NULL;
}

bool probe_cache_update(struct probe_cache *cache, const struct candidate *candidates, size_t count)
{
    struct probe_cache next = {memory_zeroed((count + 1) * sizeof *next.items), count};
    bool changed = count != cache->count;
    for (size_t i = 0; i < count; i++) {
        const struct probe_entry *known = probe_cache_find(cache, &candidates[i]);
        if (known)
            next.items[i] = *known;
        next.items[i].candidate = candidates[i];
        changed = changed || !known;
    }
    probe_cache_free(cache);
    *cache = next;
    return changed;
}

void probe_cache_record(struct probe_entry *entry, uint64_t probe,
                        const struct probe_record *result)
{
    if (result->began >= entry->result.began)
        entry->result = *result;
    if (entry->probe == probe)
        entry->probe = 0;
}

void probe_cache_free(struct probe_cache *cache)
{
    free(cache->items);
    *cache = (struct probe_cache){0};
}
