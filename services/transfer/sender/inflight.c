#include "services/transfer/sender/inflight.h"

#include <stdlib.h>

#include "lib/base/memory.h"

struct flight {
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

void inflight_board(struct inflight *inflight, const struct request *request, int64_t left)
{
    inflight->ring[(inflight->first + inflight->count) % INFLIGHT_MAX] =
        (struct flight){*request, left};
    if (left && !inflight->loaded++)
        inflight->oldest = left;
}

void inflight_launch(struct inflight *inflight)
{
    inflight->count++;
}

bool inflight_land(struct inflight *inflight, struct request *out)
{
    if (!inflight->count)
        return false;
    const struct flight *flight = &inflight->ring[inflight->first];
    *out = flight->request;
    inflight->loaded -= flight->left != 0;
    inflight->first = (inflight->first + 1) % INFLIGHT_MAX;
    inflight->count--;
    if (!inflight->loaded)
        inflight->oldest = 0;
    else if (inflight->ring[inflight->first].left)
        inflight->oldest = inflight->ring[inflight->first].left;
    return true;
}
