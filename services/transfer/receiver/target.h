/* Where a session's files go, and what all of its receiving threads share. */
#pragma once

#include "services/transfer/disk/incoming.h"
#include "services/transfer/job/job.h"

/* Until `entries` passes this, files are synced one by one, so that a small job does not wait for
 * all that other programs have written. After that, one sync of the volume serves many. */
#define TARGET_SYNCED_SINGLY 16

struct target {
    struct job *job;
    int root;         /* the folder; -1 if a dry run would make it, or if there is none */
    const char *path; /* its absolute path */
    const char *only; /* the first name that every path must have, or NULL */
    dev_t device;
    bool can_group, can_be_nameless;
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
void target_init(struct target *target, struct job *job, int root, const char *path);
void target_free(struct target *target);

/* Prepares a thread's own way in. */
void target_init_folder(const struct target *target, struct folder *folder);
/* Whether what is written in the folder last entered is left to a sync of the volume. */
bool target_groups(struct target *target, const struct folder *folder);
/* Before the first temporary file: notes the folder, so that they are found after a crash. */
void target_mark(struct target *target);
/* Each is false if this or any earlier sync has failed. */
bool target_sync(struct target *target, int fd);
bool target_sync_volume(struct target *target);
/* At the job's end: whatever it relies on that may not be durable yet. */
bool target_sync_rest(struct target *target);
/* Nothing more can be written. */
void target_break(struct target *target, const struct error *error);
