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

/* Looks for the chunk where it was, and where it would be after one insertion or deletion that made
 * the file `new_size` long. If found, `out` holds it. */
bool basis_find(const struct basis *basis, const struct msg_frame_chunk *chunk, uint64_t new_size,
                struct buffer *out);
/* True if it has the chunk, or zeros for a hole, in the chunk's own place. */
bool basis_has(const struct basis *basis, const struct msg_frame_chunk *chunk,
               struct buffer *scratch);
/* False if it has been written to since it was opened. */
bool basis_is_unchanged(const struct basis *basis);
