/* Cuts bytes into pieces at places that their contents choose, so that data which has moved is cut
 * as it was before. Both ends of a delta must cut alike: all of this is protocol. No I/O. */
#pragma once

#include <stdbool.h>

#include "lib/base/buffer.h"

/* Enough bytes on either side of a run to find the coarse pieces that reach into it. */
#define PIECES_MARGIN ((uint64_t)48 << 10)
/* No piece is smaller, so a peer can guess at no less of a file. */
#define PIECES_SIZE_MIN 256
#define PIECES_SIZE_MAX ((uint32_t)64 << 10)

enum piece_level {
    PIECES_COARSE, /* about 9 KiB each */
    PIECES_FINE,   /* about 700 bytes each */
};

struct piece {
    uint64_t offset;
    uint32_t size, hash;
};

/* Start from {0}; set `count` to 0 to use one again. */
struct pieces {
    struct piece *items;
    size_t count, capacity;
};

/* Some bytes of a file. */
struct excerpt {
    const uint8_t *data;
    uint64_t offset;
    size_t size;
    bool last; /* the file ends with them */
};

/* Appends the pieces that lie wholly in the excerpt, until `out` has `most`. Where an excerpt
 * begins or ends never makes a cut, unless the file does too. */
void pieces_cut(enum piece_level level, struct excerpt excerpt, size_t most, struct pieces *out);
uint32_t pieces_hash(enum piece_level level, const uint8_t *bytes, size_t size);
/* How many bytes of a hash are used. */
size_t pieces_hash_size(enum piece_level level);
void pieces_add(struct pieces *pieces, struct piece piece);
void pieces_free(struct pieces *pieces);

static inline uint64_t pieces_end(struct piece piece)
{
    return piece.offset + piece.size;
}
