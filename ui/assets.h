/* The files of ui/page/, which are compiled in. They are the same for every node. */
#pragma once

#include <stddef.h>

struct asset {
    const char *path, *type;
    const unsigned char *bytes;
    size_t size;
};

/* NULL if there is none. */
const struct asset *assets_find(const char *path);
