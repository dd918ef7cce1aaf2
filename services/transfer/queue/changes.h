/* The paths that have changed under a watched job and have not been sent. No I/O. Times are
 * clock_ms. A path stands for all beneath it, and "" for the whole of every source. */
#pragma once

#include <sys/queue.h>

#include "proto/schema.h"

#define CHANGES_QUIET_MS 1000      /* for which a path must stay unchanged */
#define CHANGES_RESTLESS_MS 300000 /* after which one that never does is due even so */
#define CHANGES_GATHER_MS 250      /* both names of a moved file must go in one run */
#define CHANGES_PATHS_MAX 50000    /* past either of these, the whole source is due */
#define CHANGES_BYTES_MAX (8 << 20)

TAILQ_HEAD(change_list, change);

struct changes {
    void *tree;                           /* of tsearch, by path */
    struct change_list by_last, by_first; /* the oldest first */
    size_t count, bytes;
    struct change *whole; /* the entry for "", or NULL */
};

void changes_init(struct changes *changes);
void changes_clear(struct changes *changes);
void changes_add(struct changes *changes, const char *path, int64_t now);
/* When changes_take will next give something; INT64_MAX for never. */
int64_t changes_due(const struct changes *changes);
/* Removes the paths that have gone quiet, and returns them. If one is "", it is the only one. */
struct strings changes_take(struct changes *changes, int64_t now, struct arena *arena);
