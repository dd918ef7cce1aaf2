#include "services/transfer/common/ranges.h"

#include <stdlib.h>
#include <string.h>

#include "lib/base/memory.h"

static size_t index_after(const struct ranges *ranges, uint64_t at)
{
    size_t low = 0, high = ranges->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (ranges->items[middle].end > at)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

bool ranges_add(struct ranges *ranges, uint64_t start, uint64_t end)
{
    if (start >= end)
        return true;
    size_t first = start ? index_after(ranges, start - 1) : 0, past = first;
    for (; past < ranges->count && ranges->items[past].start <= end; past++) {
        start = ranges->items[past].start < start ? ranges->items[past].start : start;
        end = ranges->items[past].end > end ? ranges->items[past].end : end;
    }
    size_t count = ranges->count - (past - first) + 1;
    if (count > RANGES_MAX)
        return false;
    if (count > ranges->capacity) {
        ranges->capacity = count * 2;
        ranges->items = memory_resize(ranges->items, ranges->capacity, sizeof *ranges->items);
    }
    memmove(ranges->items + first + 1, ranges->items + past,
            (ranges->count - past) * sizeof *ranges->items);
    ranges->items[first] = (struct msg_range){start, end};
    ranges->count = count;
    return true;
}

const struct msg_range *ranges_after(const struct ranges *ranges, uint64_t at)
{
    size_t index = index_after(ranges, at);
    return index < ranges->count ? &ranges->items[index] : NULL;
}

bool ranges_cover(const struct ranges *ranges, uint64_t start, uint64_t end)
{
    const struct msg_range *run = ranges_after(ranges, start);
    return start >= end || (run && run->start <= start && run->end >= end);
}

bool ranges_overlap(const struct ranges *ranges, uint64_t start, uint64_t end)
{
    const struct msg_range *run = ranges_after(ranges, start);
    return run && run->start < end;
}

uint64_t ranges_prefix(const struct ranges *ranges)
{
    return ranges->count && ranges->items[0].start == 0 ? ranges->items[0].end : 0;
}

uint64_t ranges_total(const struct ranges *ranges)
{
    uint64_t total = 0;
    for (size_t i = 0; i < ranges->count; i++)
        total += ranges->items[i].end - ranges->items[i].start;
    return total;
}

void ranges_free(struct ranges *ranges)
{
    free(ranges->items);
    *ranges = (struct ranges){0};
}
