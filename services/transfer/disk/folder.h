/* Reaches paths beneath a root, one name at a time and never through a symbolic link, so that
 * nothing outside the root can be touched. It remembers the last folder for a moment. For one
 * thread. */
#pragma once

#include <sys/stat.h>

#include "lib/base/error.h"
#include "lib/base/limits.h"
#include "services/transfer/disk/name_collision.h"

struct folder {
    int root;
    mode_t make_mode; /* missing folders are made with this mode; 0 makes none */
    bool sync_made;   /* each folder that is made is synced at once */
    bool check_names; /* refuse a folder that the file system only takes for the name given */

    int fd; /* the folder that was last entered, or -1 */
    dev_t device;
    ino_t inode;
    bool exact;
    unsigned made;    /* the depth of the outermost folder made since the caller cleared this */
    mode_t true_mode; /* a file made here with this mode is known to get it; 0 if none is */
    int64_t entered;
    char path[LIMIT_PATH + 1];
    struct name_collision collisions;
};

/* `root` stays the caller's. */
void folder_init(struct folder *folder, int root);
void folder_free(struct folder *folder);

/* Enters the folder that holds `path`, and returns its descriptor (valid until the next call) and
 * the last name. The path must have passed path_check. A missing folder is ENOENT. */
int folder_enter(struct folder *folder, const char *path, const char **leaf, struct error *error);
/* Enters the folder `path` itself; "" is the root. */
int folder_enter_all(struct folder *folder, const char *path, struct error *error);
/* Opens whatever is there for reading, without blocking; the caller closes it. */
int folder_open_entry(struct folder *folder, const char *path, struct error *error);
/* The same, for a regular file only. */
int folder_open_file(struct folder *folder, const char *path, struct stat *status,
                     struct error *error);

/* For an entry that was found in the folder last entered: fails unless that is its very name. */
bool folder_check_name(struct folder *folder, const char *leaf, struct error *error);
/* After EACCES in the folder last entered: gives its owner access, as its mode is set last anyway.
 * True if it is worth trying again; errno is kept. */
bool folder_unlock(struct folder *folder);
