/* On a file system that merges names (letter case on exFAT or SMB, composed and decomposed letters
 * on others), looking a name up can find another file. This tells the two apart. For one thread;
 * start from {0}. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define NAME_COLLISION_LISTINGS 8

struct name_collision_listing {
    dev_t device;
    ino_t inode;
    uint64_t *names; /* hashed and sorted */
    size_t count;
};

struct name_collision {
    struct name_collision_listing listings[NAME_COLLISION_LISTINGS];
    size_t next;
};

/* `name` was found in the folder: is that how the entry is spelt? */
bool name_collision_is_exact(struct name_collision *collisions, int folder, const char *name);
void name_collision_free(struct name_collision *collisions);
