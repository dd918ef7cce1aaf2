/* How much more a volume can take, where that can be known. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct space_left {
    uint64_t bytes;  /* at most so many more can be written by this process */
    uint64_t beyond; /* the part of them that statvfs does not call available */
    bool clones;     /* a new file may share blocks with an old one */
};

/* False for a file system that may compress, or whose figures another program makes up. */
bool space_left(int fd, struct space_left *out);
