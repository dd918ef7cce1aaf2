/* Adds a generation to a folder's ASC MHL history and to each that is nested in it, or begins the
 * history. A manifest is on disk, and read back, before its chain names it. */
#pragma once

#include "services/transfer/mhl/history.h"

struct generation {
    struct folder *folder; /* it must be able to make folders */
    const char *name;      /* the folder's own */
    const char *host;
    mode_t mode;             /* of new files */
    struct history *history; /* as it was loaded from the folder */
    /* What to list. A file without hashes is left out, and so is a name that XML cannot hold. The
     * entries of folders get their hashes here. */
    struct inventory *inventory;
    unsigned kinds; /* that every file with hashes has */
    bool partial;   /* the folder may hold more, so there are no directory hashes */
    /* Gets an error for each file that differs from its record, and counts it as failed. */
    struct observer *observer;
};

bool generation_write(const struct generation *generation, struct error *error);
