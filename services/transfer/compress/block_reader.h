/* Takes the frames out of the blocks that one stream receives. No I/O. For one thread; start from
 * {0}. After a failure it is only good for block_reader_free. */
#pragma once

#include <zstd.h>

#include "lib/base/cursor.h"
#include "services/transfer/compress/block.h"

struct block_reader {
    ZSTD_DCtx *heads_context, *data_context;
    struct buffer heads, data;
    struct cursor next_head, next_data;
};

void block_reader_free(struct block_reader *reader);
/* Inflates and checks a block. Its data must stay where it is until its frames have been used. */
bool block_reader_open(struct block_reader *reader, const struct frame *block, struct error *error);
bool block_reader_has_more(const struct block_reader *reader);
/* `frame` points into the block and `arena`. `*size` is what it would have taken on its own. */
bool block_reader_next(struct block_reader *reader, struct frame *frame, size_t *size,
                       struct arena *arena, struct error *error);
