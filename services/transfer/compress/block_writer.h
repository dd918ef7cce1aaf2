/* Turns the frames that one stream sends into blocks. No I/O. For one thread; start from {0}. */
#pragma once

#include <zstd.h>

#include "services/transfer/compress/block.h"

struct block_writer {
    ZSTD_CCtx *heads_context, *data_context, *trial_context;
    int data_level; /* of what data_context has seen; 0 if it must start afresh */
    bool failed;    /* zstd had no memory, so the rest goes uncompressed */
    /* Asked before the data of a block is compressed; true leaves it as it is. May be NULL. */
    bool (*is_probe)(void *owner, size_t size);
    void *owner;
    bool lean;      /* so many streams compress that a new context must be small */
    size_t offered; /* bytes of frames so far */
    struct buffer heads, data, small_heads, small_data, out;
};

void block_writer_free(struct block_writer *writer);
/* Takes at least one frame off the front of `frames`, and returns what to send for it, which must
 * be sent: a block that lasts until the next call, or those same bytes. Level 0 takes them all as
 * they are. */
struct blob block_writer_next(struct block_writer *writer, struct blob *frames, int level);
/* Compresses a sample of the data, and tells whether that made it smaller. */
bool block_writer_try(struct block_writer *writer, struct blob data);
