/* The blocks that a fan-out keeps in memory, and which of its jobs have yet to take each. A job is
 * one bit of a mask. No I/O and no lock. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/queue.h>

/* Blocks that all have taken stay a while, for a job that asks for one twice. */
#define FANOUT_BLOCKS_SPENT_MAX ((size_t)8 << 20)

struct fanout_block {
    TAILQ_ENTRY(fanout_block) link;
    uint64_t file, offset;
    uint32_t wanted_by;
    unsigned holders; /* it is freed with the last; being kept here counts as one */
    size_t size;
    uint8_t bytes[];
};

struct fanout_queue {
    TAILQ_HEAD(, fanout_block) blocks; /* oldest first */
    size_t bytes;
};

struct fanout_blocks {
    void *tree;
    struct fanout_queue wanted, spent;
};

void fanout_blocks_init(struct fanout_blocks *blocks);
void fanout_blocks_free(struct fanout_blocks *blocks);

/* Held for the caller, and not yet kept. */
struct fanout_block *fanout_block_new(uint64_t file, uint64_t offset, size_t size);
void fanout_block_release(struct fanout_block *block);

void fanout_blocks_keep(struct fanout_blocks *blocks, struct fanout_block *block,
                        uint32_t wanted_by);
/* Held for the caller, or NULL. */
struct fanout_block *fanout_blocks_find(struct fanout_blocks *blocks, uint64_t file,
                                        uint64_t offset);
/* Those jobs no longer want this block, or any block. */
void fanout_blocks_take(struct fanout_blocks *blocks, struct fanout_block *block, uint32_t jobs);
void fanout_blocks_take_all(struct fanout_blocks *blocks, uint32_t jobs);
/* The jobs that have yet to take the oldest block. */
uint32_t fanout_blocks_last(const struct fanout_blocks *blocks);
