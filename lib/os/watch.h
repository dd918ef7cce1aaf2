/* Tells of changes in and beneath a folder. Links inside it are not followed. For one thread, as
 * opening and reading may walk folders. */
#pragma once

#include <stdatomic.h>

#include "lib/base/error.h"

/* A path is relative to the watched folder, and stands for all that is beneath it too. */
struct watch_client {
    /* It was made, changed, moved or removed. "" is the folder itself, as when events were lost.
     * FOLDER/. is for that folder's own mode, times and attributes. */
    void (*changed)(void *context, const char *path);
    /* Whether changes beneath this folder are of no interest. They may be told even so. */
    bool (*skips)(void *context, const char *path);
    void *context;
    const atomic_bool *stop; /* cuts a walk short */
};

struct watch;

/* `root` may also be a file. If it is replaced, close the watch and open another. */
struct watch *watch_open(const char *root, const struct watch_client *client, struct error *error);
void watch_close(struct watch *watch);
/* Readable when watch_read has something to tell. */
int watch_fd(const struct watch *watch);
/* Does not wait. */
void watch_read(struct watch *watch);
/* The root has been removed or unmounted, so nothing more will be told. */
bool watch_has_ended(const struct watch *watch);
/* False, with the reason, if some changes go unseen. That lasts until it is closed. */
bool watch_is_complete(const struct watch *watch, struct error *error);
