/* What --exclude, --include and their files leave out; docs/filters.md says what they mean. No I/O.
 * Matching takes at most the glob's length times the path's in steps. */
#pragma once

#include <stdbool.h>

#include "lib/base/arena.h"
#include "lib/base/limits.h"
#include "proto/schema.h"

/* The longest path that can be matched; a longer one matches nothing. */
#define EXCLUDE_PATH_MAX (LIMIT_PATH + 256)
/* One of a request's globs or rules becomes up to six of struct exclude_rule. */
#define EXCLUDE_RULES_MAX (6 * LIMIT_RULES)

struct exclude_rule {
    const char *glob;   /* with no slash at either end */
    bool anchored;      /* it must match all of the path below the source; "" is the source */
    bool folders_only;  /* it ended in a slash */
    const char *source; /* the name of the one source that it applies to, or NULL for all */
    bool include;       /* what it matches is kept, whatever later rules say */
    bool as_rsync;      /* rsync's syntax, and it sees only the path below the source */
    bool spares_source; /* it never matches a source that is a folder */
    char last;          /* what a path that it matches ends in, or 0; exclude_add_rule sets it */
};

/* Start with the first four fields, and the rest zero. */
struct exclude {
    /* The name of the source that `path` leads to, or NULL. */
    const char *(*find_source)(void *context, const char *path);
    void *context;
    const char *cwd; /* what a relative path starts from; "" to leave it relative */
    bool one_source; /* then no glob is taken for the path of the source itself */

    struct exclude_rule *rules; /* the first that matches decides */
    size_t count, capacity;
    struct arena arena;
};

/* Copies the strings. False past EXCLUDE_RULES_MAX. */
bool exclude_add_rule(struct exclude *exclude, const struct exclude_rule *rule);
/* A glob of --exclude. */
void exclude_add(struct exclude *exclude, const char *glob);
/* The `rules` of copy_options. */
void exclude_add_ordered(struct exclude *exclude, struct strings rules);
/* `path` begins with the name of its source. */
bool exclude_matches(const struct exclude *exclude, const char *path, bool is_folder);
void exclude_free(struct exclude *exclude);
/* One glob against all of one path. */
bool exclude_glob_matches(const char *glob, const char *path);
