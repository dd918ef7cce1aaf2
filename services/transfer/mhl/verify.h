/* Checks a folder against its hash lists. It changes nothing. */
#pragma once

#include "services/transfer/mhl/history.h"

struct verify {
    struct folder *folder;
    const char *name;        /* the folder's own, with which the paths of a receipt may begin */
    struct inventory *given; /* files with their hashes, in place of the folder's lists; or NULL */
    /* Gets an error for each file that is `changed`, `missing`, `new` or `unchecked`, which is the
     * note's type. If its tally has `files_done` already, so many files are passed over. */
    struct observer *observer;
};

/* Fails if there is no list, or a list cannot be used. What it finds in files is no failure. */
bool verify_run(const struct verify *verify, struct error *error);
