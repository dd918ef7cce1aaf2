/* XXH3-128, which detects accidental damage but not forgery. TLS or a trusted link prevents that.
 */
#pragma once

#include "proto/schema.h"

struct digest digest_of(const void *bytes, size_t size);
/* Adds a chunk to the digest of its file. Chunks may be added in any order, so the digest of a file
 * of any size takes 16 bytes. */
void digest_add_chunk(struct digest *file, uint64_t offset, uint64_t size, struct digest chunk);

static inline bool digest_equal(struct digest a, struct digest b)
{
    return a.low == b.low && a.high == b.high;
}

struct digest_text {
    char text[33];
};
/* As xxhsum prints it. */
struct digest_text digest_format(struct digest digest);
