/* A block is one frame that carries a run of others, compressed. docs/internals/compression.md has
 * its layout. These limits are part of the protocol: a reader refuses what exceeds them. */
#pragma once

#include "lib/base/byte_order.h"
#include "proto/digest.h"
#include "proto/frame.h"

/* What one block may inflate to: this for its frames' heads, and LIMIT_CHUNK for their data. */
#define BLOCK_HEADS_MAX ((size_t)128 << 10)
/* How far back each of a stream's two zstd contexts may look, as powers of two. */
#define BLOCK_HEADS_WINDOW_LOG 18
#define BLOCK_DATA_WINDOW_LOG 23

static inline struct digest block_digest(struct blob heads, struct blob data)
{
    struct digest digest = {0};
    digest_add_chunk(&digest, 0, heads.size, digest_of(heads.data, heads.size));
    digest_add_chunk(&digest, heads.size, data.size, digest_of(data.data, data.size));
    return digest;
}

/* The digest of a frame's data, as its message holds it. A block leaves this out. */
struct block_data_digest {
    uint64_t halves[2];
};

static inline struct block_data_digest block_data_digest(struct blob data)
{
    struct digest digest = digest_of(data.data, data.size);
    return (struct block_data_digest){
        {byte_order_big64(digest.high), byte_order_big64(digest.low)}};
}
