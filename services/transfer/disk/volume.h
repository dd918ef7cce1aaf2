/* What the volume of a destination can hold, found by trial where its type does not tell: how fine
 * its times are, and which characters its names may have. Safe from any thread. */
#pragma once

#include <stdatomic.h>
#include <sys/stat.h>

#include "proto/messages.h"

/* One for each ASCII character, and for bad UTF-8 and sequences of 2, 3 and 4 bytes. */
#define VOLUME_CHARACTERS (128 + 4)

struct volume {
    int root; /* the folder in which trials are made; or -1 */
    dev_t device;
    bool native;  /* a local Unix file system: modes, holes and a sync of the volume all work */
    bool exact;   /* it takes every name, and tells every two apart */
    bool dry_run; /* a trial puts the folder's time back */
    _Atomic int64_t tick;                          /* of its times, in nanoseconds; 0 until known */
    _Atomic signed char allows[VOLUME_CHARACTERS]; /* 1 or -1; 0 until known */
    _Atomic signed char has_links, merges_case;    /* likewise */
};

/* `root` stays the caller's. */
void volume_init(struct volume *volume, int root, bool dry_run);
/* How finely it keeps times, in nanoseconds. */
int64_t volume_tick(struct volume *volume);
/* Equal, as far as the volume can tell: FAT keeps times to 2 s. Where it could have told, a near
 * miss is a difference. */
bool volume_has_time(struct volume *volume, const struct stat *status,
                     const struct msg_entry *entry);
/* Fails if the volume forbids a character of the path, as exFAT does `:`. */
bool volume_check_path(struct volume *volume, const char *path, struct error *error);
/* For a dry run; a real one finds these out by doing. */
bool volume_has_symlinks(struct volume *volume);
bool volume_merges_case(struct volume *volume);
