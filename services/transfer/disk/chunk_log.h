/* The digests of the chunks in a partial file, stored beside its journal, so that a later run can
 * check what it keeps. The log needs no checksum: an entry that is damaged or lost only makes its
 * chunk cross the wire again. */
#pragma once

#include <stdatomic.h>

#include "lib/base/buffer.h"
#include "services/transfer/common/ranges.h"

struct chunk_log {
    const char *path;
    struct digest source;  /* ties the log to one version of the source */
    uint64_t count;        /* of the entries in the file */
    struct buffer pending; /* entries that are not yet in it; the owner frees this */
};

void chunk_log_add(struct chunk_log *log, const struct msg_frame_chunk *chunk);
/* Writes the pending entries. Returns the file, for the caller to sync and close, or -1. */
int chunk_log_flush(struct chunk_log *log);
/* Reads `kept` from the partial file `fd`, and adds to `sound` each part that has its logged
 * digest. Returns early once `*stop` is set.
 * False if the log is missing, or not of this source. */
bool chunk_log_verify(const struct chunk_log *log, int fd, const struct ranges *kept,
                      struct ranges *sound, const atomic_bool *stop);
