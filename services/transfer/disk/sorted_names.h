/* A folder's names in order. Many file systems list them by a hash; in order, files that are alike
 * or were written together follow each other, which compresses better and seeks less. A large
 * folder is sorted in runs, so that memory is bounded. Start from {0}. */
#pragma once

#include <dirent.h>
#include <stdbool.h>

#include "lib/base/buffer.h"

#define SORTED_NAMES_RUN 2048

struct sorted_names {
    struct buffer text; /* each name with its NUL */
    const char **names;
    size_t count, next;
    bool ended;
    int failure; /* the errno that ended it */
};

/* Good until the next call. NULL at the end, and then errno is 0 unless the reading failed. */
const char *sorted_names_next(struct sorted_names *sorted, DIR *folder);
void sorted_names_free(struct sorted_names *sorted);
