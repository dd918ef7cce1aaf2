/* Puts chunks back in order for `get ... -`, and writes them to the command's standard output on a
 * thread of its own, so that a reader who pauses holds up no stream for good. */
#pragma once

#include "services/transfer/receiver/target.h"

struct spout;

/* A failure to write breaks the target. */
struct spout *spout_new(struct target *target, struct error *error);
void spout_free(struct spout *spout);

/* Waits a moment until all before `offset` is written. False if it is not yet. */
bool spout_has_written(struct spout *spout, uint64_t offset);
/* Stores a chunk that ends within LIMIT_PIPE_WINDOW of what is written. All before `ready` has now
 * been stored. One thread at a time. */
void spout_store(struct spout *spout, uint64_t offset, struct blob data, uint64_t ready);
