/* The receipt: a list of the files that a job copied or compared, for `xxhsum -c` or
 * `sha256sum -c`. It is gathered in the state folder, and put in place when the job has run to its
 * end. Safe from any thread. The functions that take a manifest do nothing with NULL. */
#pragma once

#include "services/transfer/job/job.h"

struct manifest;
struct manifest_hasher;
struct manifest_hash {
    uint8_t bytes[32];
};

/* Before the job's first session. Fails if the receipt cannot be written, or would replace
 * something else. Makes the job compare by content. */
struct manifest *manifest_open(struct job *job, struct error *error);
void manifest_free(struct manifest *manifest);

/* Hashes one file, in order, as the job's receipt needs. A hasher is for one thread at a time, and
 * NULL is one that does nothing. */
struct manifest_hasher *manifest_hash_begin(const struct manifest *manifest);
void manifest_hash_add(struct manifest_hasher *hasher, const void *bytes, size_t size);
/* Frees the hasher. */
struct manifest_hash manifest_hash_end(struct manifest_hasher *hasher);

/* A file that this end sent, with the hash of the bytes that it sent. */
void manifest_add_sent(struct manifest *manifest, const char *path, struct manifest_hash hash);
/* An entry in the folder of a `get`. Its chunks came in any order, so it is read at the end. */
void manifest_add_received(struct manifest *manifest, const char *path);
void manifest_feed_pipe(struct manifest *manifest, const void *bytes, size_t size);
/* The job starts over. */
void manifest_reset(struct manifest *manifest);
/* Also fails if a received file has changed since, and is therefore left out. */
bool manifest_write(struct manifest *manifest, struct error *error);
