#include "tests/unit/unit.h"

#include <stdlib.h>
#include <string.h>

#include "lib/base/memory.h"
#include "services/transfer/delta/search.h"
#include "services/transfer/delta/strategy.h"

#define MIB ((uint64_t)1 << 20)
#define SIZE ((size_t)1 << 20)

static uint8_t old[SIZE], new[SIZE], made[LIMIT_CHUNK];

static bool read_old(void *context, uint8_t *out, uint64_t offset, size_t size, bool once)
{
    (void)context;
    (void)once;
    assert_true(offset + size <= SIZE);
    memcpy(out, old + offset, size);
    return true;
}

static void fill(uint8_t *bytes, size_t size, uint64_t *seed)
{
    for (size_t i = 0; i < size; i++)
        bytes[i] = (uint8_t)unit_random(seed, 256);
}

/* Returns the size of its data. */
static size_t play_list(struct search *search, const struct msg_frame_chunk *chunk,
                        struct recipe *recipe, struct ranges *found)
{
    struct search_space space = {0};
    struct buffer data = {0};
    struct pieces pieces = {0};
    rounds_encode(chunk, (struct excerpt){new, 0, SIZE, true}, found, &data);
    rounds_decode_pieces(chunk, (struct blob){data.data, data.size}, &pieces);
    search_pieces(search, &space, rounds_level(chunk->kind), &pieces, recipe);
    for (size_t i = 0; i < recipe->count; i++)
        ranges_add(found, recipe->runs[i].start - chunk->offset,
                   recipe->runs[i].end - chunk->offset);
    size_t size = data.size;
    search_space_free(&space);
    pieces_free(&pieces);
    buffer_free(&data);
    return size;
}

/* Rebuilds one chunk of the new file, and returns what that cost. */
static size_t play_chunk(struct search *search, uint64_t offset)
{
    struct msg_frame_chunk chunk = {.offset = offset, .size = LIMIT_CHUNK};
    struct recipe recipe = {.start = offset, .end = offset + LIMIT_CHUNK};
    struct ranges found = {0};
    struct buffer patch = {0};
    size_t cost = 0;
    for (chunk.kind = CHUNK_COARSE; chunk.kind != CHUNK_PATCH; chunk.kind++)
        cost += play_list(search, &chunk, &recipe, &found);
    rounds_encode(&chunk, (struct excerpt){new, 0, SIZE, true}, &found, &patch);
    memset(made, 0, sizeof made);
    for (const struct recipe_run *run = recipe.runs; run < recipe.runs + recipe.count; run++)
        memcpy(made + (run->start - offset), old + (run->start + (uint64_t)run->shift),
               run->end - run->start);
    assert_true(rounds_apply_patch((struct blob){patch.data, patch.size}, made, sizeof made));
    assert_memory_equal(made, new + offset, sizeof made);
    cost += patch.size;
    buffer_free(&patch);
    ranges_free(&found);
    return cost;
}

TEST(a_file_that_is_rotated_and_edited_is_rebuilt_for_little)
{
    for (uint64_t round = 1; round <= 4; round++) {
        uint64_t seed = round;
        fill(old, SIZE, &seed);
        size_t turn = unit_random(&seed, SIZE), cost = 0;
        memcpy(new, old + turn, SIZE - turn);
        memcpy(new + SIZE - turn, old, turn);
        for (int i = 0; i < 5; i++)
            fill(new + unit_random(&seed, SIZE - 100), 100, &seed);
        struct search search = {.read = read_old, .old_size = SIZE, .new_size = SIZE};
        search_init(&search);
        for (uint64_t offset = 0; offset < SIZE; offset += LIMIT_CHUNK)
            cost += play_chunk(&search, offset);
        assert_in_range(cost, 500, 20000);
        search_free(&search);
    }
}

TEST(the_index_of_a_huge_file_is_a_sample_of_bounded_size)
{
    struct piece_index indexes[PIECE_INDEX_ALL_BYTES_MAX / PIECE_INDEX_BYTES_MAX], extra;
    for (size_t i = 0; i < COUNT_OF(indexes); i++) {
        assert_true(piece_index_begin(&indexes[i], 100 * 1024 * MIB));
        assert_true(indexes[i].capacity * sizeof(struct piece) <= PIECE_INDEX_BYTES_MAX);
    }
    assert_false(piece_index_begin(&extra, MIB));
    uint64_t offset, kept = 0;
    for (uint32_t i = 0; i < 1000; i++) {
        struct piece piece = {i * MIB, 9000, i * 2654435761u};
        piece_index_add(indexes, piece);
        kept += piece_index_find(indexes, piece, &offset) && offset == piece.offset;
    }
    /* At 28 pieces to a chunk, nearly every chunk has one. */
    assert_in_range(kept, 70, 110);
    for (size_t i = 0; i < COUNT_OF(indexes); i++)
        piece_index_free(&indexes[i]);
}

/* How many of 2,000 MiB are searched for, when one takes so long to search and to send. */
static unsigned searched(int64_t search_ms, int64_t send_ms, bool finds)
{
    struct strategy strategy = {0};
    int64_t now = 1;
    unsigned count = 0;
    for (int i = 0; i < 2000; i++) {
        enum strategy_choice choice = strategy_choose(&strategy);
        bool search = choice == STRATEGY_SEARCH;
        assert_int_not_equal(choice, STRATEGY_WAIT);
        strategy_begin(&strategy, choice, MIB);
        now += (search ? search_ms : 0) + (search && finds ? 0 : send_ms);
        if (search)
            strategy_note_search(&strategy, MIB, finds);
        strategy_note_answer(&strategy, now, MIB, search ? (uint64_t)search_ms * 1000 : 0);
        count += search;
    }
    return count;
}

TEST(a_file_is_sent_whole_where_that_is_quicker_than_reading_the_old_one)
{
    assert_in_range(searched(50, 2, true), 1, 100);
    assert_in_range(searched(50, 200, true), 1980, 2000);
    assert_int_equal(searched(1, 8, true), 2000);
}

TEST(a_search_that_finds_nothing_grows_rare)
{
    assert_in_range(searched(1, 8, false), 17, 200);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_file_that_is_rotated_and_edited_is_rebuilt_for_little),
        cmocka_unit_test(the_index_of_a_huge_file_is_a_sample_of_bounded_size),
        cmocka_unit_test(a_file_is_sent_whole_where_that_is_quicker_than_reading_the_old_one),
        cmocka_unit_test(a_search_that_finds_nothing_grows_rare),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
