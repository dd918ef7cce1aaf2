/* Reaches paths beneath a root, one name at a time and never through a symbolic link, so that
 * nothing outside the root can be touched. It remembers the last folder for a moment. For one
 * thread. */
#pragma once

#include <sys/stat.h>

#include "lib/base/buffer.h"
#include "lib/base/error.h"
#include "lib/base/limits.h"
#include "services/transfer/disk/access.h"
#include "services/transfer/disk/name_collision.h"
#include "services/transfer/disk/volume.h"

/* What the threads of one job have learnt about the folders beneath its root. */
struct folder_history {
    struct name_collision names;
    pthread_mutex_t lock;
    struct buffer unlocked; /* a struct stat of each folder that was unlocked, from before that */
};

struct folder {
    int root;
    mode_t make_mode;  /* missing folders are made with this mode; 0 makes none */
    bool sync_made;    /* each folder that is made is synced at once */
    bool check_names;  /* refuse a folder that the file system only takes for the name given */
    bool keeps_modes;  /* the job will not set these folders' modes, so it must not change them */
    bool spares_trash; /* no version is removed to make room for a folder */
    bool dry_run;      /* a missing folder is not made, but fails as making it would */
    bool uncached;     /* a file that folder_open_file opens is then read from its drive */
    struct folder_history *history; /* may be NULL */
    const struct access *access;    /* what may not be entered or named; NULL for nothing */

    int fd; /* the folder that was last entered, or -1 */
    dev_t device;
    ino_t inode;
    bool exact;
    unsigned made;    /* the depth of the outermost folder made since the caller cleared this */
    unsigned blocked; /* after a failure to enter: the depth of the folder at fault, plus 1; or 0 */
    mode_t true_mode; /* a file made here with this mode is known to get it; 0 if none is */
    int64_t entered;
    char path[LIMIT_PATH + 1];
    struct name_collision own_names; /* if there is no history */
    struct volume volume;            /* see folder_volume */
};

/* `root` stays the caller's. */
void folder_init(struct folder *folder, int root);
void folder_free(struct folder *folder);
/* After folders were removed: the next call enters its path anew. */
void folder_forget(struct folder *folder);

/* Enters the folder that holds `path`, and returns its descriptor (valid until the next call) and
 * the last name. The path must have passed path_check. A missing folder is ENOENT. */
int folder_enter(struct folder *folder, const char *path, const char **leaf, struct error *error);
/* Enters the folder `path` itself; "" is the root. */
int folder_enter_all(struct folder *folder, const char *path, struct error *error);
/* Fails if `access` forbids the path. A missing path is no failure. */
bool folder_check_access(struct folder *folder, const char *path, struct error *error);
/* Opens whatever is there for reading, without blocking; the caller closes it. */
int folder_open_entry(struct folder *folder, const char *path, struct error *error);
/* The same, for a regular file only, and waiting for the holder of a lease to let go. */
int folder_open_file(struct folder *folder, const char *path, struct stat *status,
                     struct error *error);

/* Opens `path` as a job's destination, for the caller to close; until then folder_remove_made
 * leaves it alone. */
int folder_open_destination(struct folder *folder, const char *path, struct error *error);
/* Removes the folders of `path` from depth `made` on, if they are empty and no job's destination.
 */
void folder_remove_made(struct folder *folder, const char *path, unsigned made);

/* Like error_system, but it explains EDEADLK, which is what using a dataless file or folder gives
 * (disk_forbid_downloads). */
bool folder_fail(struct error *error, const char *what);
/* Fails in the same words, before any use. */
bool folder_check_downloaded(const struct stat *status, const char *what, struct error *error);

/* Tells an open folder from every other on any machine, until the next boot. */
struct digest folder_identity(int fd);

/* For an entry that was found in the folder last entered: fails unless that is its very name. */
bool folder_check_name(struct folder *folder, const char *leaf, struct error *error);
/* The volume of the folder last entered, which may be mounted beneath the root. Valid until the
 * next call. */
struct volume *folder_volume(struct folder *folder);
/* Fails if that volume would refuse to make an entry with this name. */
bool folder_check_new_name(struct folder *folder, const char *name, struct error *error);
/* After EACCES in the folder last entered: gives its owner access, as its mode is set last anyway.
 * True if it is worth trying again; errno is kept. */
bool folder_unlock(struct folder *folder);
/* The mode that the folder last entered, whose status this is, had before it was unlocked. Ask
 * once. */
mode_t folder_locked_mode(struct folder *folder, const struct stat *status);
