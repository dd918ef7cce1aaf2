/* Reads the entries of one folder, with their status. Partial files and the trash are left out. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

#include "lib/base/buffer.h"

struct scan {
    /* `status` is NULL if the entry cannot be looked at, and errno says why. False ends the scan.
     */
    bool (*visit)(void *context, int folder, const char *name, const struct stat *status);
    void *context;
    bool folders_only;  /* what is known to be something else need not be visited */
    bool *has_partials; /* is set if a partial file is met; may be NULL */
};

/* Of the folder `name` in `parent`, which may be ".". False if `visit` ended it, or with errno set
 * if not all of it could be read. */
bool scan_folder(int parent, const char *name, const struct scan *scan);

/* Names that are put aside, such as those of folders to enter once their parent is closed. */
void scan_keep_name(struct buffer *names, const char *name);
/* The name after `last`, or with NULL the first; NULL at the end. */
const char *scan_next_name(const struct buffer *names, const char *last);
