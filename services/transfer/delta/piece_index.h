/* Where the coarse pieces of an old file are, by their hash. Of a large file it keeps a sample, the
 * pieces with the lowest hashes, so that its size is bounded. No I/O and no lock. */
#pragma once

#include "services/transfer/delta/pieces.h"

#define PIECE_INDEX_BYTES_MAX ((size_t)32 << 20)      /* of one */
#define PIECE_INDEX_ALL_BYTES_MAX ((size_t)256 << 20) /* in the whole process */

struct piece_index {
    struct piece *slots; /* NULL until it is begun */
    size_t capacity;
    uint32_t highest; /* of the hashes that it keeps */
};

/* False if the process has no room for it now. */
bool piece_index_begin(struct piece_index *index, uint64_t file_size);
void piece_index_free(struct piece_index *index);
/* Of equal pieces, the first stays. */
void piece_index_add(struct piece_index *index, struct piece piece);
/* Finds a piece of that size and hash. */
bool piece_index_find(const struct piece_index *index, struct piece piece, uint64_t *offset);
