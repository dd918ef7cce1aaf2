/* Resolves absolute paths, with a time limit. A call on a stalled volume cannot be interrupted, so
 * each path gets a thread, and callers that want a path at the same time share it. Safe from any
 * thread. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

#include "lib/base/arena.h"

#define LOOKUP_BRIEF_MS 2000 /* for a caller that can go on without the answer */

struct lookup_entry {
    const char *path;   /* its folder's path has no links */
    struct stat folder; /* that it is in */
    struct stat status; /* zero if it was not found */
};

struct lookup {
    const char *path; /* set by the caller */
    /* Each link on the way; then the end of the path, or the name at which the look-up stopped. */
    struct lookup_entry *entries;
    size_t count;
    const char *real; /* the path, with the links that were found resolved */
    int number;       /* an errno, or 0 */
    bool stalled;     /* the time ran out */
};

enum lookup_depth {
    LOOKUP_NAMES,  /* which the kernel may answer from its cache */
    LOOKUP_VOLUME, /* also asks the volume something that it must answer itself */
};

/* On this thread, with no time limit. */
void lookup_now(struct lookup *lookup, struct arena *arena);
/* All at once. The time counts from when a path was first asked for, so one that is known to be
 * stalled costs no wait. */
void lookup_all(struct lookup *lookups, size_t count, enum lookup_depth depth, int64_t ms,
                struct arena *arena);
