/* Remembers which peer sent each file of the inbox. A peer may not read the inbox, and a comparison
 * or a delta would tell it whether a guess is right, so those use only files that it sent.
 *
 * A record holds for one version of a file: one that is edited or replaced is nobody's. So is one
 * whose record is lost. The records are in `senders/` in the state folder. Safe from any thread. */
#pragma once

#include <pthread.h>

#include "lib/base/buffer.h"
#include "lib/config/home.h"

#define PROVENANCE_TABLES 16

/* One shard's records, by path. */
struct provenance_table {
    struct provenance_slot *slots;
    size_t count, capacity;
    uint64_t shard, inode, loaded; /* which file was read, and how far */
};

/* For the files that one peer writes under one folder. Set the first three, which stay the
 * caller's, and the lock to PTHREAD_MUTEX_INITIALIZER. */
struct provenance {
    const struct home *home;
    const char *root; /* absolute, without links */
    const char *peer; /* its key's fingerprint */
    pthread_mutex_t lock;
    struct provenance_table tables[PROVENANCE_TABLES];
};

/* A file at `path` beneath the root: `name` in the open folder `fd`, or with "" that file itself.
 * With "." it is that folder, whose record outlasts changes to what it holds. */
struct provenance_file {
    const char *path;
    int fd;
    const char *name;
    bool stable; /* its volume keeps inode numbers from one mount to the next */
};

void provenance_free(struct provenance *provenance);
bool provenance_has(struct provenance *provenance, struct provenance_file file);
/* Adds a record to `batch`. A `stable` file may still have its temporary name, or none. */
void provenance_add(const struct provenance *provenance, struct provenance_file file,
                    struct buffer *batch);
/* Stores the batch and empties it. */
void provenance_store(const struct provenance *provenance, struct buffer *batch, bool sync);
