/* All that is in a folder, as an array in which each folder is followed at once by what it holds.
 * Start from {0}. */
#pragma once

#include "services/transfer/disk/folder.h"
#include "services/transfer/manifest/hash.h"
#include "services/transfer/mhl/observer.h"

/* The numbers cross the wire. */
enum inventory_type {
    INVENTORY_FILE,
    INVENTORY_FOLDER,
    INVENTORY_LINK,
    INVENTORY_SPECIAL,    /* a FIFO, a socket or a device */
    INVENTORY_UNREADABLE, /* it cannot be looked at, or listed */
    INVENTORY_SYSTEM,     /* see inventory_system_folder; it is not entered */
    INVENTORY_RESERVED,   /* a partial file, or a trash; it is not entered */
};

struct inventory_entry {
    const char *path;
    struct hashes hashes; /* none until the owner sets them */
    uint64_t size;
    struct timespec modified, changed;
    enum inventory_type type;
    int number;   /* the errno of one that is unreadable */
    bool linked;  /* a file with other names */
    bool flagged; /* for the owner */
};

struct inventory {
    struct inventory_entry *entries;
    size_t count, capacity, memory;
    struct arena arena;
};

/* Lists the folder's root, and sorts. With `only`, it takes just those names from the root. What
 * the folder's `access` forbids is left out. Fails if the root cannot be listed, or past the
 * limits. */
bool inventory_scan(struct inventory *inventory, struct folder *folder, const struct strings *only,
                    struct observer *observer, struct error *error);
/* Copies the path and the hashes. Fails past the limits. */
bool inventory_add(struct inventory *inventory, struct inventory_entry entry, struct error *error);
/* For entries from a peer: fails unless they are in order, and each follows its folder. */
bool inventory_check(const struct inventory *inventory, struct error *error);
void inventory_free(struct inventory *inventory);

/* The order of the entries. */
int inventory_compare(const char *a, const char *b);
struct inventory_entry *inventory_find(const struct inventory *inventory, const char *path);
/* The index that follows all that is beneath the entry at `index`. */
size_t inventory_skip(const struct inventory *inventory, size_t index);

/* The name of the system's folder that the path is, or is in; or NULL. An operating system keeps
 * its indexes there, on each volume that it mounts, and changes them at any time. */
const char *inventory_system_folder(const char *path);

/* Hashes a file as it is on its disk, not in the cache, and counts its bytes in the observer's
 * `bytes_done`. `out` holds hash_size(kinds) bytes. */
bool inventory_hash(struct folder *folder, const char *path, unsigned kinds, uint8_t *out,
                    struct observer *observer, struct error *error);
