#include "services/router/ways.h"

#include <stdlib.h>

#include "lib/base/memory.h"

struct way *ways_find(const struct ways *ways, const struct candidate *candidate)
{
    for (size_t i = 0; i < ways->count; i++) {
        if (candidates_same(&ways->items[i].candidate, candidate))
            return &ways->items[i];
    }
    return NULL;
}

bool ways_update(struct ways *ways, const struct candidate *candidates, size_t count)
{
    struct ways next = {memory_zeroed((count + 1) * sizeof *next.items), count};
    bool changed = count != ways->count;
    for (size_t i = 0; i < count; i++) {
        const struct way *known = ways_find(ways, &candidates[i]);
        if (known)
            next.items[i] = *known;
        next.items[i].candidate = candidates[i];
        changed = changed || !known;
    }
    ways_free(ways);
    *ways = next;
    return changed;
}

void ways_record(struct way *way, uint64_t probe, const struct way_result *result)
{
    if (result->began >= way->result.began)
        way->result = *result;
    if (way->probe == probe)
        way->probe = 0;
}

void ways_free(struct ways *ways)
{
    free(ways->items);
    *ways = (struct ways){0};
}
