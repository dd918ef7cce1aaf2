#include "services/transfer/receiver/reorder.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/memory.h"

#define COST_MIN 4096 /* of a chunk, so that tiny ones cannot make the list long */

struct early_chunk {
    struct early_chunk *later;
    uint64_t offset;
    size_t size;
    uint8_t data[];
};

static _Atomic size_t held;

bool reorder_hold(struct reorder *reorder, uint64_t offset, struct blob data)
{
    if (held + data.size > REORDER_BYTES_MAX)
        return false;
    held += data.size + COST_MIN;
    struct early_chunk *chunk = memory_resize(NULL, 1, sizeof *chunk + data.size),
                       **place = &reorder->first;
    while (*place && (*place)->offset < offset)
        place = &(*place)->later;
    *chunk = (struct early_chunk){*place, offset, data.size};
    memcpy(chunk->data, data.data, data.size);
    *place = chunk;
    return true;
}

struct blob reorder_advance(struct reorder *reorder, size_t written)
{
    reorder->next += written;
    struct early_chunk *chunk;
    while ((chunk = reorder->first) && chunk->offset < reorder->next) {
        reorder->first = chunk->later;
        held -= chunk->size + COST_MIN;
        free(chunk);
    }
    return chunk && chunk->offset == reorder->next ? (struct blob){chunk->data, chunk->size}
                                                   : (struct blob){0};
}

void reorder_free(struct reorder *reorder)
{
    reorder->next = UINT64_MAX;
    reorder_advance(reorder, 0);
}
