/* Where a session's files go, and what all of its receiving threads share. */
#pragma once

#include "services/transfer/disk/incoming.h"
#include "services/transfer/disk/journal.h"
#include "services/transfer/disk/provenance.h"
#include "services/transfer/disk/volume.h"
#include "services/transfer/job/job.h"

/* Until `entries` passes this, files are synced one by one, so that a small job does not wait for
 * all that other programs have written. After that, one sync of the volume serves many. */
#define DESTINATION_SYNCED_SINGLY 16

struct destination {
    struct job *job;
    int root;         /* the folder; -1 if a dry run would make it, or if there is none */
    const char *path; /* its absolute path */
    const char *only; /* the names that a path may begin with (asked_names), or NULL */
    /* For a peer's job, the session sets these before any stream joins. */
    const struct access *access; /* what must not be written, or NULL */
    struct trash *trash;         /* for what is replaced, or NULL; the committer's to use */
    bool in_inbox;
    struct volume volume; /* its root is `root`, or the folder in which a dry run would make that */
    bool can_batch;       /* one sync of the volume makes every file durable */
    bool has_tmpfile;
    struct journal_others earlier; /* when the session began; none in a dry run */
    struct folder_history history;
    struct provenance provenance;       /* if in the inbox */
    _Atomic dev_t seekable, unseekable; /* the last volume of each kind that was tried */
    atomic_bool can_recheck;            /* the sender has FEATURE_RECHECK */
    atomic_bool keeps_sidecars;         /* the sender is a Mac, and this end is not */
    atomic_bool source_is_mac;
    struct lock_owner owner;
    _Atomic uint64_t entries; /* requests that have named one */
    atomic_bool unsynced;     /* something waits for a sync of the volume */
    atomic_bool skipped;      /* something was found to be there already */
    atomic_bool journaled;
    atomic_bool told_of_owners, told_of_acls; /* that they are not applied */

    pthread_mutex_t lock;
    atomic_bool broken; /* `error` is then set for good */
    atomic_bool lost;   /* broken by a failed sync: what was not yet durable may be gone */
    struct error error;
};

/* Takes over `root`. */
void destination_init(struct destination *dest, struct job *job, int root, const char *path);
void destination_free(struct destination *dest);

/* Each thread needs a struct folder of its own. */
void destination_init_folder(struct destination *dest, struct folder *folder);
/* Whether the folder last entered is on the root's volume, and that is a native one. */
bool destination_is_native(const struct destination *dest, const struct folder *folder);
/* Whether the sender may learn what is in an entry of the folder last entered, by a comparison, a
 * delta or a hard link. `fd` and `name` are as in struct provenance_file. */
bool destination_may_reveal(struct destination *dest, const struct folder *folder, const char *path,
                            int fd, const char *name);
/* Notes that this sender sent such an entry, in `batch`, for destination_store_senders. */
void destination_note_sender(struct destination *dest, const struct folder *folder,
                             const char *path, int fd, const char *name, struct buffer *batch);
void destination_store_senders(struct destination *dest, struct buffer *batch);
/* For the folder last entered, whose path that is: notes that this sender made it, and tells
 * whether it did. Outside the inbox every folder counts as its own. */
void destination_note_folder(struct destination *dest, const struct folder *folder,
                             const char *path);
bool destination_made_folder(struct destination *dest, const struct folder *folder,
                             const char *path);
/* Whether what is written in the folder last entered is left to a sync of the volume. */
bool destination_syncs_in_batch(struct destination *dest, const struct folder *folder);
/* Before the first temporary file: notes the folder, so that they are found after a crash. */
void destination_journal(struct destination *dest);
/* For a file that is there already: removes what an interrupted job of this sender's left of it. */
void destination_drop_partial(struct destination *dest, struct folder *folder,
                              const struct msg_entry *entry);
/* Whether there may be any such. */
bool destination_has_partials(const struct destination *dest);
/* Each is false if this or any earlier sync has failed. */
bool destination_sync(struct destination *dest, int fd);
bool destination_sync_volume(struct destination *dest);
/* At the job's end: whatever it relies on that may not be durable yet. */
bool destination_sync_rest(struct destination *dest);
/* Nothing more can be written. */
void destination_fail(struct destination *dest, const struct error *error);
