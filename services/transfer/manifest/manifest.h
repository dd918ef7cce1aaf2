/* A manifest of the files that a job left at its destination, for `xxhsum -c` or `sha256sum -c`.
 * Chunks travel in any order and these hashes need the bytes in order, so each file is read once
 * more when the job is over; until then only its path is kept, on disk. Safe from any thread, and
 * every function but the first does nothing with NULL. */
#pragma once

#include "services/transfer/job/job.h"
#include "services/transfer/sender/item.h"

struct manifest;

/* Empties the file that the job's request names. */
struct manifest *manifest_open(struct job *job, struct error *error);
void manifest_free(struct manifest *manifest);

/* A source that arrived, with the fingerprint that it had; or, with `origin` NULL, something in the
 * folder of a `get`. `origin` must outlive the receipt. */
void manifest_add(struct manifest *manifest, const struct origin *origin, const char *path,
                  struct digest source);
void manifest_feed_pipe(struct manifest *manifest, const void *bytes, size_t size);
/* The job starts over. */
void manifest_reset(struct manifest *manifest);
/* Fails if any file has changed since, and is therefore left out. */
bool manifest_write(struct manifest *manifest, struct error *error);
