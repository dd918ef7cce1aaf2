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
        const struct open_file *file = chunks->slots[i];
        if (file && !file->failure.verdict)
            ahead += file->item->counted - least(file->cursor, file->item->counted);
    }
    return chunks->open < chunks->open_max && ahead < OPEN_AHEAD;
}

void chunks_open(struct chunks *chunks, struct item *item)
{
    struct open_file *file = memory_zeroed(sizeof *file);
    *file = (struct open_file){.item = item, .compare = item->compare, .fd = -1};
    while (chunks->slots[file->slot])
        file->slot++;
    chunks->slots[file->slot] = item->file = file;
    chunks->open++;
}

static void count_done(struct chunks *chunks, struct open_file *file, uint64_t start, uint64_t end)
{
    if (ranges_overlap(&file->have, start, end) || !ranges_add(&file->have, start, end))
        return;
    file->counted_done += end - start;
    *chunks->bytes_done += end - start;
}

void chunks_begin(struct chunks *chunks, struct open_file *file, const struct answer *answer)
{
    for (size_t i = 0; i < answer->have_count && !file->item->memory; i++) {
        struct msg_range run = answer->have[i];
        if (run.start < run.end && run.end <= file->item->entry.size)
            count_done(chunks, file, run.start, run.end);
    }
    file->match = answer->match;
    file->active = true;
    TAILQ_INSERT_TAIL(&chunks->active, file, link);
}

static void deactivate(struct chunks *chunks, struct open_file *file)
{
    if (file->active)
        TAILQ_REMOVE(&chunks->active, file, link);
    file->active = false;
}

void chunks_give_up(struct chunks *chunks, struct open_file *file, const struct answer *answer)
{
    if (!file->failure.verdict) {
        file->failure = *answer;
        file->failure.reason = memory_text(answer->reason);
    }
    deactivate(chunks, file);
    size_t kept = 0;
    for (size_t i = 0; i < chunks->again_count; i++) {
        if (chunks->again[i].item == file->item)
            file->out--;
        else
            chunks->again[kept++] = chunks->again[i];
    }
    chunks->again_count = kept;
}

void chunks_close(struct chunks *chunks, struct open_file *file)
{
    chunks_give_up(chunks, file, &(struct answer){.verdict = VERDICT_FAILED, .reason = ""});
    *chunks->bytes_done -= file->counted_done;
    chunks->slots[file->slot] = file->item->file = NULL;
    chunks->open--;
    ranges_free(&file->have);
    manifest_hash_end(file->second.hasher);
    free((char *)file->failure.reason);
    free(file);
}

void chunks_free(struct chunks *chunks)
{
    free(chunks->again);
}

/* Moves the cursor past what the receiver has, and returns the end of what it lacks there. */
static uint64_t find_gap(struct open_file *file)
{
    const struct msg_range *run = ranges_after(&file->have, file->cursor);
    if (run && run->start <= file->cursor) {
        file->cursor = run->end;
        run = ranges_after(&file->have, file->cursor);
    }
    return least(run ? run->start : UINT64_MAX, file->item->entry.size);
}

bool chunks_all_taken(struct chunks *chunks, struct open_file *file)
{
    if (file->active && !file->item->growing && find_gap(file) <= file->cursor)
        deactivate(chunks, file);
    return !file->active;
}

static bool next_chunk(struct chunks *chunks, struct open_file *file, struct request *out)
{
    const struct item *item = file->item;
    uint64_t end = find_gap(file), start = file->cursor;
    uint64_t boundary = start - start % chunks->size + chunks->size;
    /* A pipe's chunk waits until it is full. */
    if (end <= start || (item->growing && end < boundary))
        return false;
    bool holes = item->entry.sparse && !file->in_order;
    if (holes && start >= file->extent_end)
        file->extent_end = chunks->extent(file->fd, start, item->entry.size, &file->in_hole);
    if (holes)
        end = least(end, file->extent_end);
    end = least(end, file->in_hole ? start + LIMIT_HOLE : boundary);
    if (file->in_order && end > ranges_prefix(&file->have) + LIMIT_PIPE_WINDOW)
        return false;
    bool match = (item->replace || file->compare || file->match) && !item->memory;
    *out = (struct request){.step = STEP_CHUNK,
                            .item = file->item,
                            .kind = file->in_hole ? CHUNK_HOLE
                                    : match       ? CHUNK_MATCH
                                                  : CHUNK_DATA,
                            .offset = start,
                            .size = end - start};
    file->cursor = end;
    file->out++;
    chunks_all_taken(chunks, file);
    return true;
}

bool chunks_take(struct chunks *chunks, struct request *out)
{
    if (chunks->again_count) {
        *out = chunks->again[--chunks->again_count];
        return true;
    }
    struct open_file *first = TAILQ_FIRST(&chunks->active);
    /* The receiver keeps a run for each gap, so the gaps must stay few. */
    return first && first->out < RANGES_MAX / 4 && next_chunk(chunks, first, out);
}

bool chunks_put_back(struct chunks *chunks, const struct request *request)
{
    if (request->item->file->failure.verdict) {
        request->item->file->out--;
        return false;
    }
    if (chunks->again_count == chunks->again_capacity) {
        chunks->again_capacity = chunks->again_capacity * 2 + 16;
        chunks->again = memory_resize(chunks->again, chunks->again_capacity, sizeof *chunks->again);
    }
    size_t at = chunks->again_count++;
    for (; at && chunks->again[at - 1].offset < request->offset; at--)
        chunks->again[at] = chunks->again[at - 1];
    chunks->again[at] = *request;
    return true;
}

bool chunks_answer(struct chunks *chunks, struct request request, const struct answer *answer)
{
    struct open_file *file = request.item->file;
    if (answer->verdict == VERDICT_WANT && request.kind == CHUNK_MATCH && !file->compare) {
        request.kind = CHUNK_DATA;
        return !chunks_put_back(chunks, &request);
    }
    if (answer->verdict == VERDICT_CORRUPT && ++request.corruptions < CHUNKS_TRIES_MAX)
        return !chunks_put_back(chunks, &request);
    file->out--;
    if (answer->verdict != VERDICT_DONE) {
        chunks_give_up(chunks, file, answer);
        return true;
    }
    digest_add_chunk(&file->digest, request.offset, request.size, request.digest);
    file->sum.low += request.sum.low;
    file->sum.high += request.sum.high;
    count_done(chunks, file, request.offset, request.offset + request.size);
    return true;
}
