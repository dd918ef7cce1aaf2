/* The ignore patterns of an ASC MHL history, which are those of .gitignore. No I/O. */
#pragma once

#include "proto/schema.h"

/* Takes at most MHL_PATTERNS_MAX, and adds its memory to `*memory`. */
struct ignore *ignore_new(struct strings patterns, size_t *memory);
/* Of the entry itself, not of the folders above it. `path` starts at the history's folder. */
bool ignore_matches(const struct ignore *ignore, const char *path, bool is_folder);
void ignore_free(struct ignore *ignore);
/* Whether the pattern means the same in a history further down. */
bool ignore_applies_anywhere(const char *pattern);
