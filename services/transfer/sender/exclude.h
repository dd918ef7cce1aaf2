/* The globs of --exclude; docs/transfers.md says what they mean. No I/O. Matching takes at most the
 * glob's length times the path's in steps. */
#pragma once

#include <stdbool.h>

#include "lib/base/arena.h"
#include "lib/base/limits.h"

/* The longest path that can be matched; a longer one matches nothing. */
#define EXCLUDE_PATH_MAX (LIMIT_PATH + 256)

struct exclude_rule {
    const char *glob;   /* with no slash at either end */
    bool anchored;      /* it must match all of the path below the source; "" is the source */
    bool folders_only;  /* it ended in a slash */
    const char *source; /* the name of the one source that it applies to, or NULL for all */
};

/* Start with the first four fields, and the rest zero. */
struct exclude {
    /* The name of the source that `path` leads to, or NULL. */
    const char *(*find_source)(void *context, const char *path);
    void *context;
    const char *cwd; /* what a relative path starts from; "" to leave it relative */
    bool one_source; /* then no glob is taken for the path of the source itself */

    struct exclude_rule rules[2 * LIMIT_EXCLUDES];
    size_t count;
    struct arena arena;
};

/* At most LIMIT_EXCLUDES times. */
void exclude_add(struct exclude *exclude, const char *glob);
/* `path` begins with the name of its source. */
bool exclude_matches(const struct exclude *exclude, const char *path, bool is_folder);
void exclude_free(struct exclude *exclude);
