#include "services/transfer/sender/inflight.h"

#include <stdlib.h>

#include "lib/base/memory.h"

struct inflight_entry {
    struct request request;
    int64_t left;
};

void inflight_init(struct inflight *inflight)
{
    *inflight =
        (struct inflight){.ring = memory_resize(NULL, INFLIGHT_MAX, sizeof *inflight->ring)};
}

void inflight_free(struct inflight *inflight)
{
    free(inflight->ring);
}

void inflight_begin(struct inflight *inflight, const struct request *request, int64_t left)
{
    inflight->ring[(inflight->first + inflight->count) % INFLIGHT_MAX] =
        (struct inflight_entry){*request, left};
    if (left && !inflight->with_data++)
        inflight->oldest = left;
}

void inflight_written(struct inflight *inflight)
{
    inflight->count++;
}

bool inflight_pop(struct inflight *inflight, struct request *out)
{
    if (!inflight->count)
        return false;
    const struct inflight_entry *entry = &inflight->ring[inflight->first];
    *out = entry->request;
    inflight->with_data -= entry->left != 0;
    inflight->first = (inflight->first + 1) % INFLIGHT_MAX;
    inflight->count--;
    if (!inflight->with_data)
        inflight->oldest = 0;
    else if (inflight->ring[inflight->first].left)
        inflight->oldest = inflight->ring[inflight->first].left;
    return true;
}
