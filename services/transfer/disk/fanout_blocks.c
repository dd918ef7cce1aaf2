#include "services/transfer/disk/fanout_blocks.h"

#include <search.h>
#include <stdlib.h>

#include "lib/base/memory.h"

#define OVERHEAD 128 /* of a block, with its node in the tree */

static int compare(const void *left, const void *right)
{
    const struct fanout_block *a = left, *b = right;
    if (a->file != b->file)
        return a->file < b->file ? -1 : 1;
    return (a->offset > b->offset) - (a->offset < b->offset);
}

static void append(struct fanout_queue *queue, struct fanout_block *block)
{
    TAILQ_INSERT_TAIL(&queue->blocks, block, link);
    queue->bytes += block->size + OVERHEAD;
}

static void take_out(struct fanout_queue *queue, struct fanout_block *block)
{
    TAILQ_REMOVE(&queue->blocks, block, link);
    queue->bytes -= block->size + OVERHEAD;
}

static void trim_spent(struct fanout_blocks *blocks, size_t most)
{
    for (struct fanout_block *block = TAILQ_FIRST(&blocks->spent.blocks), *next;
         block && blocks->spent.bytes > most; block = next) {
        next = TAILQ_NEXT(block, link);
        take_out(&blocks->spent, block);
        tdelete(block, &blocks->tree, compare);
        fanout_block_release(block);
    }
}

void fanout_blocks_init(struct fanout_blocks *blocks)
{
    *blocks = (struct fanout_blocks){0};
    TAILQ_INIT(&blocks->wanted.blocks);
    TAILQ_INIT(&blocks->spent.blocks);
}

void fanout_blocks_free(struct fanout_blocks *blocks)
{
    fanout_blocks_take_all(blocks, UINT32_MAX);
    trim_spent(blocks, 0);
}

struct fanout_block *fanout_block_new(uint64_t file, uint64_t offset, size_t size)
{
    struct fanout_block *block = memory_resize(NULL, sizeof *block + size, 1);
    *block = (struct fanout_block){.file = file, .offset = offset, .holders = 1, .size = size};
    return block;
}

void fanout_block_release(struct fanout_block *block)
{
    if (!--block->holders)
        free(block);
}

void fanout_blocks_keep(struct fanout_blocks *blocks, struct fanout_block *block,
                        uint32_t wanted_by)
{
    block->holders++;
    block->wanted_by = wanted_by;
    tsearch(block, &blocks->tree, compare);
    append(wanted_by ? &blocks->wanted : &blocks->spent, block);
    trim_spent(blocks, FANOUT_BLOCKS_SPENT_MAX);
}

struct fanout_block *fanout_blocks_find(struct fanout_blocks *blocks, uint64_t file,
                                        uint64_t offset)
{
    struct fanout_block **found = (struct fanout_block **)tfind(
        &(struct fanout_block){.file = file, .offset = offset}, &blocks->tree, compare);
    if (found)
        (*found)->holders++;
    return found ? *found : NULL;
}

static void cross_off(struct fanout_blocks *blocks, struct fanout_block *block, uint32_t jobs)
{
    if (!block->wanted_by || (block->wanted_by &= ~jobs))
        return;
    take_out(&blocks->wanted, block);
    append(&blocks->spent, block);
}

void fanout_blocks_take(struct fanout_blocks *blocks, struct fanout_block *block, uint32_t jobs)
{
    cross_off(blocks, block, jobs);
    trim_spent(blocks, FANOUT_BLOCKS_SPENT_MAX);
}

void fanout_blocks_take_all(struct fanout_blocks *blocks, uint32_t jobs)
{
    for (struct fanout_block *block = TAILQ_FIRST(&blocks->wanted.blocks), *next; block;
         block = next) {
        next = TAILQ_NEXT(block, link);
        cross_off(blocks, block, jobs);
    }
    trim_spent(blocks, FANOUT_BLOCKS_SPENT_MAX);
}

uint32_t fanout_blocks_last(const struct fanout_blocks *blocks)
{
    const struct fanout_block *oldest = TAILQ_FIRST(&blocks->wanted.blocks);
    return oldest ? oldest->wanted_by : 0;
}
