/* Where a session's files go, and what all of its receiving threads share. */
#pragma once

#include "services/transfer/disk/incoming.h"
#include "services/transfer/job/job.h"

/* Until `entries` passes this, files are synced one by one, so that a small job does not wait for
 * all that other programs have written. After that, one sync of the volume serves many. */
#define DESTINATION_SYNCED_SINGLY 16

struct destination {
    struct job *job;
    int root;         /* the folder; -1 if a dry run would make it, or if there is none */
    const char *path; /* its absolute path */
    const char *only; /* the first name that every path must have, or NULL */
    /* For a peer's job, the session sets these before any stream joins. */
    const struct access *access; /* what must not be written, or NULL */
    struct trash *trash;         /* for what is replaced, or NULL; the committer's to use */
    bool in_inbox;
    dev_t device;
    bool native, has_tmpfile;
    struct claimant claimant;
    _Atomic uint64_t entries; /* requests that have named one */
    atomic_bool unsynced;     /* something waits for a sync of the volume */
    atomic_bool skipped;      /* something was found to be there already */
    _Atomic int64_t tick;     /* of the volume's timestamps, in nanoseconds; 0 until known */
    atomic_bool marked;

    pthread_mutex_t lock;
    atomic_bool broken; /* `error` is then set for good */
    atomic_bool lost;   /* broken by a failed sync: what was not yet durable may be gone */
    struct error error;
};

/* Takes over `root`. */
void destination_init(struct destination *dest, struct job *job, int root, const char *path);
void destination_free(struct destination *dest);

/* Prepares a thread's own way in. */
void destination_init_folder(const struct destination *dest, struct folder *folder);
/* Whether what is written in the folder last entered is left to a sync of the volume. */
bool destination_syncs_in_batch(struct destination *dest, const struct folder *folder);
/* Before the first temporary file: notes the folder, so that they are found after a crash. */
void destination_journal(struct destination *dest);
/* Each is false if this or any earlier sync has failed. */
bool destination_sync(struct destination *dest, int fd);
bool destination_sync_volume(struct destination *dest);
/* At the job's end: whatever it relies on that may not be durable yet. */
bool destination_sync_rest(struct destination *dest);
/* Nothing more can be written. */
void destination_fail(struct destination *dest, const struct error *error);
