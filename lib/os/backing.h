/* What holds a folder: its volume, and the device beneath that. */
#pragma once

#include <stdbool.h>

#include "lib/base/arena.h"

struct backing {
    const char *mount_point;
    /* The same for the volumes of one disk, pool or file server. A volume whose disk cannot be told
     * is a device of its own. */
    const char *device;
    bool remote;    /* `device` is a server, so it has that name on other machines too */
    bool whole;     /* the mount point shows the whole volume, not one folder of it */
    bool card_like; /* FAT, exFAT or UDF, which make up their files' modes */
    bool in_memory;
};

/* `path` is absolute and without links. On failure errno says why. */
bool backing_describe(const char *path, struct backing *out, struct arena *arena);
