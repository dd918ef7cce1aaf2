#include "services/transfer/sender/chunks.h"

#include <stdlib.h>

#include "lib/base/memory.h"

/* Enough to keep 25 Gbit/s busy through an open's round trip on any wire that fast. */
#define OPEN_AHEAD ((uint64_t)128 << 20)

static uint64_t least(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

bool chunks_want_file(const struct chunks *chunks)
{
    uint64_t ahead = 0;
    for (size_t i = 0; i < LIMIT_SLOTS && chunks->open; i++) {
        const struct spread *spread = chunks->slots[i];
        if (spread && !spread->trouble)
            ahead += spread->item->counted - least(spread->cursor, spread->item->counted);
    }
    return chunks->open < chunks->open_max && ahead < OPEN_AHEAD;
}

void chunks_open(struct chunks *chunks, struct item *item)
{
    struct spread *spread = memory_zeroed(sizeof *spread);
    *spread = (struct spread){.item = item, .compare = item->compare, .fd = -1};
    while (chunks->slots[spread->slot])
        spread->slot++;
    chunks->slots[spread->slot] = item->spread = spread;
    chunks->open++;
}

void chunks_begin(struct chunks *chunks, struct spread *spread)
{
    spread->cutting = true;
    TAILQ_INSERT_TAIL(&chunks->cutting, spread, link);
}

static void stop_cutting(struct chunks *chunks, struct spread *spread)
{
    if (spread->cutting)
        TAILQ_REMOVE(&chunks->cutting, spread, link);
    spread->cutting = false;
}

void chunks_stop(struct chunks *chunks, struct spread *spread)
{
    stop_cutting(chunks, spread);
    size_t kept = 0;
    for (size_t i = 0; i < chunks->again_count; i++) {
        if (chunks->again[i].item == spread->item)
            spread->out--;
        else
            chunks->again[kept++] = chunks->again[i];
    }
    chunks->again_count = kept;
}

void chunks_close(struct chunks *chunks, struct spread *spread)
{
    chunks_stop(chunks, spread);
    chunks->slots[spread->slot] = spread->item->spread = NULL;
    chunks->open--;
    ranges_free(&spread->have);
    manifest_hash_end(spread->second.hasher);
    free(spread->reason);
    free(spread);
}

void chunks_free(struct chunks *chunks)
{
    free(chunks->again);
}

/* Moves the cursor past what the receiver has, and returns where the gap that it is in ends. */
static uint64_t find_gap(struct spread *spread)
{
    const struct msg_range *run = ranges_after(&spread->have, spread->cursor);
    if (run && run->start <= spread->cursor) {
        spread->cursor = run->end;
        run = ranges_after(&spread->have, spread->cursor);
    }
    return least(run ? run->start : UINT64_MAX, spread->item->entry.size);
}

bool chunks_are_cut(struct chunks *chunks, struct spread *spread)
{
    if (spread->cutting && !spread->item->growing && find_gap(spread) <= spread->cursor)
        stop_cutting(chunks, spread);
    return !spread->cutting;
}

static bool cut(struct chunks *chunks, struct spread *spread, struct request *out)
{
    const struct item *item = spread->item;
    uint64_t end = find_gap(spread), start = spread->cursor;
    uint64_t boundary = start - start % chunks->size + chunks->size;
    /* A pipe's chunk waits until it is full. */
    if (end <= start || (item->growing && end < boundary))
        return false;
    bool holes = item->entry.sparse && !spread->in_order;
    if (holes && start >= spread->extent_end)
        spread->extent_end = chunks->extent(spread->fd, start, item->entry.size, &spread->in_hole);
    if (holes)
        end = least(end, spread->extent_end);
    end = least(end, spread->in_hole ? start + LIMIT_HOLE : boundary);
    if (spread->in_order && end > ranges_prefix(&spread->have) + LIMIT_PIPE_WINDOW)
        return false;
    bool match = (item->replace || spread->compare || spread->match) && !item->memory;
    *out = (struct request){.step = STEP_CHUNK,
                            .item = spread->item,
                            .kind = spread->in_hole ? CHUNK_HOLE
                                    : match         ? CHUNK_MATCH
                                                    : CHUNK_DATA,
                            .offset = start,
                            .size = end - start};
    spread->cursor = end;
    spread->out++;
    chunks_are_cut(chunks, spread);
    return true;
}

bool chunks_take(struct chunks *chunks, struct request *out)
{
    if (chunks->again_count) {
        *out = chunks->again[--chunks->again_count];
        return true;
    }
    struct spread *first = TAILQ_FIRST(&chunks->cutting);
    /* The receiver keeps a run for each gap, so the gaps must stay few. */
    return first && first->out < RANGES_MAX / 4 && cut(chunks, first, out);
}

void chunks_put_back(struct chunks *chunks, const struct request *request)
{
    if (chunks->again_count == chunks->again_capacity) {
        chunks->again_capacity = chunks->again_capacity * 2 + 16;
        chunks->again = memory_resize(chunks->again, chunks->again_capacity, sizeof *chunks->again);
    }
    size_t at = chunks->again_count++;
    for (; at && chunks->again[at - 1].offset < request->offset; at--)
        chunks->again[at] = chunks->again[at - 1];
    chunks->again[at] = *request;
}
