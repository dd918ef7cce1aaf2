/* A manifest of the files that a job left at its destination, for `xxhsum -c` or `sha256sum -c`.
 * Chunks travel in any order and these hashes need the bytes in order, so each file is read once
 * more when the job is over; until then only its path is kept, on disk. Safe from any thread, and
 * every function but the first does nothing with NULL. */
#pragma once

#include "services/transfer/job.h"
#include "services/transfer/sender/item.h"

struct receipt;

/* Empties the file that the job's request names. */
struct receipt *receipt_open(struct job *job, struct error *error);
void receipt_free(struct receipt *receipt);

/* A source that arrived, with the fingerprint that it had; or, with `origin` NULL, something in the
 * folder of a `get`. `origin` must outlive the receipt. */
void receipt_add(struct receipt *receipt, const struct origin *origin, const char *path,
                 struct digest source);
void receipt_feed_pipe(struct receipt *receipt, const void *bytes, size_t size);
/* The job starts over. */
void receipt_reset(struct receipt *receipt);
/* Fails if any file has changed since, and is therefore left out. */
bool receipt_write(struct receipt *receipt, struct error *error);
