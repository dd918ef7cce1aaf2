/* The file that is already at the destination, as a source of chunks that need not be sent. */
#pragma once

#include <time.h>

#include "lib/base/buffer.h"
#include "proto/messages.h"

struct basis {
    int fd; /* -1 for none */
    uint64_t size;
    struct timespec modified; /* when it was opened */
};

/* Each answer tells the peer whether a guess at the file's contents was right. Whole sectors may be
 * guessed at freely. At other edges a peer that knows the rest could move on a byte at a time, so
 * each 64 KiB of a file takes only BASIS_MISSES_MAX wrong guesses in ten minutes. */
#define BASIS_MISSES_MAX 32
/* Whether the chunk is at `place`. If so, `out` holds it. */
bool basis_guess(const struct basis *basis, const struct msg_frame_chunk *chunk, uint64_t place,
                 struct buffer *out);
/* Whether bytes that were put together from this file are the chunk. The whole file takes only
 * BASIS_MISSES_MAX wrong ones. */
bool basis_guess_assembled(const struct basis *basis, const struct msg_frame_chunk *chunk,
                           const uint8_t *bytes);
/* For a sender without deltas. Looks for the chunk where it was, and where it would be after one
 * insertion or deletion that made the file `new_size` long. If found, `out` holds it. */
bool basis_find(const struct basis *basis, const struct msg_frame_chunk *chunk, uint64_t new_size,
                struct buffer *out);
/* True if it has the chunk, or zeros for a hole, in the chunk's own place. */
bool basis_has(const struct basis *basis, const struct msg_frame_chunk *chunk,
               struct buffer *scratch);
/* False if it has been written to since it was opened. */
bool basis_is_unchanged(const struct basis *basis);
