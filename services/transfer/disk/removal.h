/* Takes names away beneath a root, for a mirror or `rm`: files and links go to the trash, each with
 * its sidecar, and folders go once they are empty. No file's contents are ever unlinked. For one
 * thread. */
#pragma once

#include "services/transfer/disk/path_lock.h"
#include "services/transfer/disk/trash.h"

#define REMOVAL_GROUP 4096

/* Start with the fields down to `batches`, and the rest zero. They stay the caller's. */
struct removal {
    struct folder *folder; /* makes no folders */
    const char *location;  /* of its root */
    struct trash *trash;
    const struct access *fixed; /* from share_fixed_places */
    const struct home *home;
    const char *peer;         /* whose partial files may be dropped; NULL for anyone's */
    struct lock_owner *owner; /* if not NULL, a job whose peer is silent gives way to it */
    bool has_sidecars;
    bool keeps_times; /* of the folders beneath the root */
    bool batches;     /* the root's volume may be synced as a whole */

    uint64_t changes, unsettled;
    int waited_ms; /* for other jobs, in all */
    bool unsynced; /* something waits for that sync */
    bool renamed;  /* a file's new name does */
};

/* Why an entry of an open folder must stay with all that it holds, or NULL. `device` is the
 * folder's. */
const char *removal_refusal(const struct removal *removal, int folder, dev_t device,
                            const char *path, const struct stat *status);
/* Whether so many more changes are to share their syncs. */
bool removal_is_many(const struct removal *removal, size_t count);
/* Before up to REMOVAL_GROUP files are taken: makes their folders in the trash, with one sync. */
bool removal_expect(struct removal *removal, const char *const *paths, size_t count,
                    struct error *error);
/* A file or link. With `expected`, it fails with CAUSE_CHANGED unless it is still that one. */
bool removal_take(struct removal *removal, const char *path, const struct stat *expected,
                  struct error *error);
/* Drops the partial files that interrupted jobs have left in a folder. They never had a name. */
void removal_tidy(struct removal *removal, const char *path);
/* Only makes such jobs let go of them, since that may change the folder's time. */
void removal_evict(struct removal *removal, const char *path);
/* A folder that holds nothing but partial files. Fails with CAUSE_EXISTS if it holds more. */
bool removal_take_folder(struct removal *removal, const char *path, struct error *error);
/* A folder with all that it holds. Nothing goes unless all of it may. Adds to `files`. */
bool removal_take_tree(struct removal *removal, const char *path, uint64_t *files,
                       struct error *error);
/* Renames a file, with its sidecar, to a free name. `target` has the same root, and may make
 * folders. `expected` is as above. */
bool removal_move(struct removal *removal, const char *path, const struct stat *expected,
                  struct folder *target, const char *to, struct error *error);
/* Makes all of that durable. */
bool removal_finish(struct removal *removal, struct error *error);
