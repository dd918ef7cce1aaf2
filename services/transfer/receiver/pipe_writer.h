/* Puts chunks back in order for `get ... -`, and writes them to the command's standard output on a
 * thread of its own, so that a reader who pauses holds up no stream for good. */
#pragma once

#include "services/transfer/receiver/destination.h"

struct pipe_writer;

/* A failure to write fails the destination. */
struct pipe_writer *pipe_writer_new(struct destination *dest, struct error *error);
void pipe_writer_free(struct pipe_writer *writer);

/* Waits a moment until all before `offset` is written. False if it is not yet. */
bool pipe_writer_has_written(struct pipe_writer *writer, uint64_t offset);
/* Stores a chunk that ends within LIMIT_PIPE_WINDOW of what is written. All before `ready` has now
 * been stored. One thread at a time. */
void pipe_writer_store(struct pipe_writer *writer, uint64_t offset, struct blob data,
                       uint64_t ready);
