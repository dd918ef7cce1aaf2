/* On a file system that merges names (letter case on exFAT or SMB, composed and decomposed letters
 * on others), looking a name up can find another file. This tells the two apart. For one thread;
 * start from {0}. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define TWINS_LISTINGS 8

struct twins_listing {
    dev_t device;
    ino_t inode;
    uint64_t *names; /* hashed and sorted */
    size_t count;
};

struct twins {
    struct twins_listing listings[TWINS_LISTINGS];
    size_t next;
};

/* `name` was found in the folder: is that how the entry is spelt? */
bool twins_is_exact(struct twins *twins, int folder, const char *name);
void twins_free(struct twins *twins);
