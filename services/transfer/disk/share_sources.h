/* What a peer asks to read: paths and globs in the shares that are open to it. A glob matches only
 * what that peer could list. */
#pragma once

#include <sys/queue.h>

#include "services/transfer/disk/share.h"
#include "services/transfer/disk/source.h"

/* Start from {0}. */
struct share_sources {
    SLIST_HEAD(, open_share) shares;
    struct source_root *roots;
    size_t count, capacity;
};

/* Adds one path. With `may_be_glob`, a name in it that does not exist is matched as a glob, and it
 * fails if nothing matches. Strings go in the query's arena. */
bool share_sources_add(struct share_sources *sources, const struct share_query *query,
                       enum share_use use, const char *path, bool may_be_glob, struct error *error);
void share_sources_free(struct share_sources *sources);
