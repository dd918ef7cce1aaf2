/* Tells whether an entry that a file system found for a name has that very name. exFAT, SMB and
 * others find `a` for `A`, or one Unicode form for another. Safe from any thread. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "lib/base/error.h"

/* The paths that are known to be spelt right, beneath one root. Start with the lock set to
 * PTHREAD_MUTEX_INITIALIZER. */
struct name_collision {
    pthread_mutex_t lock;
    uint64_t *hashes; /* an open-addressed set; 0 is a free place */
    size_t count, capacity;
};

/* In these, `folder` is open and holds the last name of `path`. */
bool name_collision_is_exact(struct name_collision *names, int folder, const char *path);
/* Like mkdirat. Remembers the name, or each new folder would cost a listing of its parent. */
int name_collision_mkdir(struct name_collision *names, int folder, const char *path, mode_t mode);
/* Whether name_collision_mkdir made this folder. */
bool name_collision_has_made(struct name_collision *names, const char *path);
/* For a dry run on a volume that merges letter case: notes that the path would be made. False if
 * another spelling of it would have been made already. */
bool name_collision_plan(struct name_collision *names, const char *path);
/* Always returns false. */
bool name_collision_refuse(const char *name, struct error *error);
void name_collision_free(struct name_collision *names);
