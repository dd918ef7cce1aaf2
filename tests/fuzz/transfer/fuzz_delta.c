/* The rounds of a delta as a lying sender would write them: a list of pieces, which is then
 * searched for in an old file, and a patch. The first bytes choose the kind and the chunk. */
#include <string.h>

#include "services/transfer/delta/search.h"
#include "tests/fuzz/fuzz.h"

#define OLD_SIZE ((size_t)40 << 10)
#define HEAD 4

static uint8_t old[OLD_SIZE];

static void fill_old(void)
{
    uint32_t state = 1;
    for (size_t i = 0; i < OLD_SIZE; i++)
        old[i] = (uint8_t)((state = state * 1664525 + 1013904223) >> 24);
}

static bool read_old(void *context, uint8_t *out, uint64_t offset, size_t size, bool once)
{
    (void)context;
    (void)once;
    fuzz_assert(offset <= OLD_SIZE && size <= OLD_SIZE - offset);
    memcpy(out, old + offset, size);
    return true;
}

static struct msg_frame_chunk chunk_of(const uint8_t head[HEAD])
{
    return (struct msg_frame_chunk){.kind = CHUNK_FIND + head[0] % 4,
                                    .offset = (uint64_t)head[1] << head[2] % 56,
                                    .size = (uint64_t)head[3] * 1024 + 1};
}

/* Honest lists, whose hashes a fuzzer could not guess. */
void fuzz_seeds(void)
{
    fill_old();
    for (uint8_t kind = 0; kind < 4; kind++) {
        struct buffer seed = {0};
        struct ranges found = {0};
        uint8_t head[HEAD] = {kind, 1, 10, 30};
        struct msg_frame_chunk chunk = chunk_of(head);
        ranges_add(&found, 100, chunk.kind == CHUNK_PATCH ? chunk.size - 10 : 9000);
        buffer_add(&seed, head, HEAD);
        rounds_encode(&chunk, (struct excerpt){old + 7, 0, OLD_SIZE - 7, true}, &found, &seed);
        fuzz_seed(seed.data, seed.size);
        ranges_free(&found);
        buffer_free(&seed);
    }
}

static void check_recipe(const struct recipe *recipe)
{
    uint64_t at = recipe->start;
    for (const struct recipe_run *run = recipe->runs; run < recipe->runs + recipe->count; run++) {
        uint64_t place = run->start + (uint64_t)run->shift;
        fuzz_assert(at <= run->start && run->start < run->end && run->end <= recipe->end);
        fuzz_assert(place <= OLD_SIZE && run->end - run->start <= OLD_SIZE - place);
        at = run->end;
    }
}

static void search_list(const struct msg_frame_chunk *chunk, struct blob data)
{
    struct recipe recipe = {.start = chunk->offset, .end = chunk->offset + chunk->size};
    struct search search = {.read = read_old, .old_size = OLD_SIZE, .new_size = recipe.end};
    struct search_space space = {0};
    struct pieces pieces = {0};
    int64_t shifts[SEARCH_SHIFTS_MAX];
    search_init(&search);
    rounds_decode_pieces(chunk, data, &pieces);
    for (size_t i = 0; i < pieces.count; i++)
        fuzz_assert(pieces.items[i].size >= PIECES_SIZE_MIN && pieces.items[i].offset < recipe.end);
    if (chunk->kind == CHUNK_FIND)
        search_locate(&search, &space, chunk->offset, pieces.count ? pieces.items : NULL, shifts);
    else
        search_pieces(&search, &space, rounds_level(chunk->kind), &pieces, &recipe);
    check_recipe(&recipe);
    pieces_free(&pieces);
    search_space_free(&space);
    search_free(&search);
}

void fuzz_one(const uint8_t *bytes, size_t size, struct arena *arena)
{
    if (size < HEAD)
        return;
    if (!old[0])
        fill_old();
    struct msg_frame_chunk chunk = chunk_of(bytes);
    struct blob data = {bytes + HEAD, size - HEAD};
    if (chunk.kind == CHUNK_PATCH)
        rounds_apply_patch(data, arena_alloc(arena, chunk.size), chunk.size);
    else
        search_list(&chunk, data);
}
