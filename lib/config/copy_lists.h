/* What the lines of --exclude-from, --include-from and --files-from mean. No I/O. Failures are
 * FAULT_USAGE. */
#pragma once

#include "lib/base/list_file.h"
#include "proto/schema.h"

#define COPY_LISTS_NAME_BYTES_MAX (12 << 20)  /* one call to transfer carries them all */
#define COPY_LISTS_RULE_BYTES_MAX (128 << 10) /* the first frame of a stream carries them all */

/* The first character of each of a request's `rules`. */
enum copy_rule {
    COPY_RULE_INCLUDE = '+',
    COPY_RULE_EXCLUDE = '-',
    COPY_RULE_GLOB = '=', /* of --exclude */
};

/* Adds to `rules`, which starts from {0}. Unless it is a COPY_RULE_GLOB, "+ " or "- " before the
 * pattern overrides `kind`, and "!" forgets the rules so far. */
bool copy_lists_add_rule(struct strings *rules, enum copy_rule kind, const char *pattern,
                         struct arena *arena, struct error *error);
bool copy_lists_read_rules(struct list_file *list, struct strings *rules, enum copy_rule kind,
                           struct arena *arena, struct error *error);
/* Gives a request's `paths`, which are never none. */
bool copy_lists_read_names(struct list_file *list, struct strings *paths, struct arena *arena,
                           struct error *error);
