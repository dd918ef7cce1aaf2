/* Which changes in a watched folder need no run. It errs towards a run, which has the last word, so
 * it knows only transfer's own names and the globs that match a name at any depth. No I/O. */
#pragma once

#include "lib/config/jobconfig.h"

struct change_filter;

struct change_filter *change_filter_new(const struct jobconfig *job);
void change_filter_free(struct change_filter *filter);
/* `path` is relative to the source. Without `is_folder` it may be of either kind. */
bool change_filter_skips(const struct change_filter *filter, const char *path, bool is_folder);
