#include "services/transfer/sender/chunks.h"

#include <stdlib.h>

#include "lib/base/memory.h"
#include "services/transfer/delta/rounds.h"
#include "services/transfer/disk/read_ahead.h"

/* Enough to keep 25 Gbit/s busy through an open's round trip on any wire that fast. */
#define OPEN_AHEAD ((uint64_t)128 << 20)
/* Requests of a comparison that are out at once; those behind a difference are wasted. */
#define COMPARED_AHEAD 64
/* So many requests that carry only hashes make a batch, and share their packets. */
#define ROUNDS_A_BATCH 8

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

bool chunks_want_delta(const struct chunks *chunks, const struct item *item)
{
    return chunks->deltas && item->replace && item->entry.type == ENTRY_FILE &&
           item->entry.size >= CHUNKS_DELTA_MIN;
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
    chunks->tally->bytes_done += end - start;
}

void chunks_begin(struct chunks *chunks, struct open_file *file, const struct answer *answer)
{
    for (size_t i = 0; i < answer->have_count && !file->item->memory; i++) {
        struct msg_range run = answer->have[i];
        if (run.start < run.end && run.end <= file->item->entry.size)
            count_done(chunks, file, run.start, run.end);
    }
    file->deltas = chunks->deltas && answer->deltas && !file->item->memory;
    file->match = answer->match || file->compare || (file->item->replace && !chunks->deltas);
    file->active = true;
    TAILQ_INSERT_TAIL(&chunks->active, file, link);
}

static void deactivate(struct chunks *chunks, struct open_file *file)
{
    if (file->active)
        TAILQ_REMOVE(&chunks->active, file, link);
    file->active = false;
}

/* The request is over, and its part of the file has not arrived. */
static void drop(struct chunks *chunks, struct request request)
{
    request.item->file->out--;
    if (request.chosen)
        strategy_drop(&chunks->strategy, request.size);
    ranges_free(&request.found);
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
            drop(chunks, chunks->again[i]);
        else
            chunks->again[kept++] = chunks->again[i];
    }
    chunks->again_count = kept;
}

void chunks_close(struct chunks *chunks, struct open_file *file)
{
    chunks->tally->saved_by_deltas -= file->failure.verdict ? file->saved : 0;
    chunks_give_up(chunks, file, &(struct answer){.verdict = VERDICT_FAILED, .reason = ""});
    chunks->tally->bytes_done -= file->counted_done;
    chunks->slots[file->slot] = file->item->file = NULL;
    chunks->open--;
    ranges_free(&file->have);
    read_ahead_free(file->ahead);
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

static enum strategy_choice choose(const struct chunks *chunks, const struct open_file *file)
{
    if (!file->deltas)
        return STRATEGY_SEND;
    if (file->compare)
        return file->out < COMPARED_AHEAD ? STRATEGY_SEARCH : STRATEGY_WAIT;
    return strategy_choose(&chunks->strategy);
}

static enum chunk_kind first_kind(const struct open_file *file, enum strategy_choice choice)
{
    if (file->in_hole)
        return CHUNK_HOLE;
    if (choice != STRATEGY_SEARCH)
        return file->match && !file->item->memory ? CHUNK_MATCH : CHUNK_DATA;
    /* A file of one chunk is being replaced because that chunk differs. */
    return file->item->entry.size <= LIMIT_CHUNK && !file->match ? CHUNK_COARSE : CHUNK_FIND;
}

/* A file that is under way all at once waits for each round, so it does without the first. */
static uint64_t find_size(const struct open_file *file)
{
    return file->compare || file->item->entry.size > STRATEGY_WINDOW ? FRAME_FIND_MAX : LIMIT_CHUNK;
}

static bool next_chunk(struct chunks *chunks, struct open_file *file, struct request *out)
{
    const struct item *item = file->item;
    enum strategy_choice choice = choose(chunks, file);
    uint64_t end = find_gap(file), start = file->cursor;
    uint64_t unit = choice == STRATEGY_SEARCH ? find_size(file) : least(chunks->size, chunks->room);
    if (!unit)
        return false;
    uint64_t boundary = start - start % unit + unit;
    /* A pipe's chunk waits until it is full. */
    if (end <= start || (item->growing && end < boundary) || choice == STRATEGY_WAIT)
        return false;
    bool holes = item->entry.sparse && !file->in_order;
    if (holes && start >= file->extent_end)
        file->extent_end = chunks->extent(file->fd, start, item->entry.size, &file->in_hole);
    if (holes)
        end = least(end, file->extent_end);
    end = least(end, file->in_hole ? start + LIMIT_HOLE : boundary);
    if (file->in_order && end > ranges_prefix(&file->have) + LIMIT_PIPE_WINDOW)
        return false;
    *out = (struct request){.step = STEP_CHUNK,
                            .item = file->item,
                            .kind = first_kind(file, choice),
                            .offset = start,
                            .size = end - start,
                            .chosen = file->deltas && !file->compare && !file->in_hole};
    if (out->chosen)
        strategy_begin(&chunks->strategy, choice, out->size);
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

uint64_t chunks_data_size(const struct request *request)
{
    bool carries = request->kind == CHUNK_DATA || request->kind == CHUNK_PATCH;
    return carries ? request->size - ranges_total(&request->found) : 0;
}

uint64_t chunks_weight(const struct request *request)
{
    if (request->kind == CHUNK_HOLE)
        return 0;
    return request->kind < CHUNK_FIND ? request->size
                                      : request->size / ROUNDS_A_BATCH + chunks_data_size(request);
}

bool chunks_put_back(struct chunks *chunks, const struct request *request)
{
    if (request->item->file->failure.verdict) {
        drop(chunks, *request);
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

/* Puts it back in parts of at most `unit`. Its file has not been given up. */
static void split(struct chunks *chunks, struct request request, uint64_t unit)
{
    request.item->file->out--;
    for (uint64_t end = request.offset + request.size; request.offset < end;
         request.offset += request.size) {
        request.size = least(end - request.offset, unit - request.offset % unit);
        request.item->file->out++;
        chunks_put_back(chunks, &request);
    }
}

static void take_found(struct request *request, const struct answer *answer)
{
    ranges_free(&request->found);
    bool lists = request->kind == CHUNK_COARSE || request->kind == CHUNK_FINE;
    for (size_t i = 0; lists && i < answer->have_count && i < ROUNDS_FOUND_MAX; i++)
        ranges_add(&request->found, answer->have[i].start,
                   least(answer->have[i].end, request->size));
}

/* Each round leads to a later one or to smaller parts, and so at last to plain data. */
static void next_round(struct chunks *chunks, struct request request, const struct answer *answer)
{
    take_found(&request, answer);
    if (request.kind == CHUNK_FINE)
        strategy_note_search(&chunks->strategy, request.size, request.found.count);
    request.kind = rounds_next(request.kind, request.size, &request.found);
    if (request.kind == CHUNK_COARSE && answer->fast_wire && chunks->direct) {
        strategy_note_search(&chunks->strategy, request.size, false);
        request.kind = CHUNK_DATA;
    }
    if (request.kind == CHUNK_DATA)
        ranges_free(&request.found);
    if (request.kind == CHUNK_FIND || request.kind == CHUNK_DATA)
        split(chunks, request, request.kind == CHUNK_FIND ? LIMIT_CHUNK : chunks->size);
    else
        chunks_put_back(chunks, &request);
}

static void note_arrival(struct chunks *chunks, struct request request)
{
    struct open_file *file = request.item->file;
    digest_add_chunk(&file->digest, request.offset, request.size, request.digest);
    file->sum.low += request.sum.low;
    file->sum.high += request.sum.high;
    count_done(chunks, file, request.offset, request.offset + request.size);
    if (request.kind >= CHUNK_MATCH && !file->compare && file->item->replace) {
        uint64_t saved = request.size - chunks_data_size(&request);
        file->saved += saved;
        chunks->tally->saved_by_deltas += saved;
        strategy_note_search(&chunks->strategy, request.size, true);
    }
    file->out--;
    ranges_free(&request.found);
}

bool chunks_answer(struct chunks *chunks, struct request request, const struct answer *answer)
{
    struct open_file *file = request.item->file;
    bool done = answer->verdict == VERDICT_DONE;
    if (request.chosen)
        strategy_note_answer(&chunks->strategy, answer->now, done ? request.size : 0,
                             answer->search_us);
    if (answer->verdict == VERDICT_WANT && request.kind >= CHUNK_MATCH && !file->compare &&
        !file->failure.verdict) {
        next_round(chunks, request, answer);
        return false;
    }
    if (answer->verdict == VERDICT_CORRUPT && ++request.corruptions < CHUNKS_TRIES_MAX)
        return !chunks_put_back(chunks, &request);
    if (done) {
        note_arrival(chunks, request);
    } else {
        drop(chunks, request);
        chunks_give_up(chunks, file, answer);
    }
    return true;
}
