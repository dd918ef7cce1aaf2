/* The trash as it lies on disk, and the removal of what is in it. Safe from any thread.
 *
 *   HOLDER/.fourwire-trash-UID/1-TIME-PEER/PATH    an earlier version of HOLDER/PATH
 *
 * The second level is a batch: what one job took in about a second. Its name has the format's
 * version, the time in microseconds since 1970, and the peer. A name of another form is left alone.
 * There is no index, so one link or rename stores a version, and a crash leaves nothing to repair.
 * A file in the state folder's `trash/` records each holder.
 *
 * A mirror removes files with nobody watching, so its batches, named `1p-TIME-PEER`, are protected:
 * for TRASH_PROTECTED_SECONDS they neither expire nor give way to a job that needs their space. */
#pragma once

#include <sys/stat.h>

#include "lib/base/arena.h"
#include "lib/config/home.h"
#include "proto/schema.h"

#define TRASH_PROTECTED_SECONDS ((uint64_t)7 * 86400)

struct trash_batch {
    const char *holder; /* absolute, without links */
    const char *name, *peer;
    uint64_t time; /* also the id of its versions */
    bool protected;
};

struct trash_batches {
    struct trash_batch *items; /* oldest first */
    size_t count;
    struct strings stalled; /* the holders that did not answer */
};

struct trash_version {
    const struct trash_batch *batch;
    const char *path; /* where it was: absolute */
    int folder;       /* where it is */
    const char *name;
    struct stat status;
};

struct trash_amount {
    uint64_t files, bytes;
};

/* Before any other call. Without it, there is no trash to free. */
void trash_store_init(const struct home *home);
/* Records a trash that is in `holder`, if there is one: its volume may have been moved here. */
void trash_store_adopt(const char *holder);

const char *trash_batch_name(uint64_t time, const char *peer, bool protected, struct arena *arena);
/* Fills the batch's time and peer from its name; false if it is not of this format. */
bool trash_batch_parse(struct trash_batch *batch);
/* Opens a batch for writing in the folder `holder_fd`, making what is missing, durably. Until the
 * descriptor is closed, nothing that a file there is about to rely on is removed. */
int trash_batch_make(const struct trash_batch *batch, int holder_fd, struct error *error);
/* Opens an existing batch; -1 with errno if it has gone. */
int trash_batch_open(const struct trash_batch *batch);
/* Calls `visit` for each file and link until it returns false, which is then returned. */
typedef bool trash_visitor(void *context, const struct trash_version *version);
bool trash_batch_visit(const struct trash_batch *batch, trash_visitor *visit, void *context);
/* Removes the batch's empty folders, and the trash's own if nothing is left. */
void trash_batch_prune(const struct trash_batch *batch);

void trash_store_list(struct trash_batches *out, struct arena *arena);
/* Removes the batches that were begun before `time`, unless they are still protected; with
 * TRASH_EVERYTHING, those too. False if something could not be removed. */
#define TRASH_EVERYTHING UINT64_MAX
bool trash_store_remove(const struct trash_batches *batches, uint64_t time,
                        struct trash_amount *removed, struct error *error);
uint64_t trash_store_now(void);

/* For `while (!call() && trash_make_room(...))`: if errno says that the volume of `fd` is full,
 * removes the oldest versions there and returns true. errno is kept. `size` is what the file `fd`
 * must reach, or 0 if that is unknown; nothing is removed for a file that could not fit anyway. */
bool trash_make_room(int fd, uint64_t size);
/* Whether `size` more bytes fit on the volume, if the trash gives way. */
bool trash_has_room(int fd, uint64_t size);
/* Makes room ahead of the writes, for a volume that says only at a sync that it is full. */
void trash_reserve(int fd, uint64_t size);
