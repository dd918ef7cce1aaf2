#include "services/transfer/disk/trash.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/log.h"
#include "lib/base/memory.h"
#include "lib/base/text.h"
#include "lib/os/disk.h"
#include "services/transfer/disk/path.h"
#include "services/transfer/disk/trash_store.h"

#define BATCH_MS 1000
#define TRIES 3

struct open_batch {
    struct open_batch *next;
    struct trash_batch batch;
    struct folder folder; /* its root is the batch */
    size_t holder_length; /* of the part of a path that is the holder's */
    bool untidy;          /* it may have empty folders */
};

struct trash {
    const char *top_path, *base, *peer;
    struct folder top;
    bool makes_room, protects;
    uint64_t time;   /* of the batch in use */
    int64_t started; /* clock_ms */

    /* Until trash_settle. */
    struct arena arena;
    struct open_batch *batches;
    const char *last_folder; /* and where its volume begins */
    size_t last_start;
};

static _Atomic uint64_t newest_batch;

struct trash *trash_new(int top, const char *top_path, const char *base, const char *peer,
                        bool makes_room)
{
    struct trash *trash = memory_zeroed(sizeof *trash);
    trash->top_path = top_path;
    trash->base = base;
    trash->peer = peer;
    trash->makes_room = makes_room;
    folder_init(&trash->top, top);
    return trash;
}

struct trash *trash_new_like(const struct trash *trash)
{
    struct trash *other =
        trash_new(trash->top.root, trash->top_path, trash->base, trash->peer, trash->makes_room);
    other->protects = trash->protects;
    return other;
}

void trash_protect(struct trash *trash)
{
    trash->protects = true;
}

void trash_free(struct trash *trash)
{
    trash_settle(trash);
    folder_free(&trash->top);
    arena_free(&trash->arena);
    free(trash);
}

void trash_settle(struct trash *trash)
{
    for (struct open_batch *open = trash->batches; open; open = open->next) {
        folder_free(&open->folder);
        close(open->folder.root);
        if (open->untidy)
            trash_batch_prune(&open->batch);
    }
    trash->batches = NULL;
    trash->last_folder = NULL;
    arena_reset(&trash->arena);
}

static void start_batch(struct trash *trash)
{
    uint64_t now = trash_store_now(), newest = newest_batch;
    do
        trash->time = now > newest ? now : newest + 1;
    while (!atomic_compare_exchange_weak(&newest_batch, &newest, trash->time));
    trash->started = clock_ms();
}

static const char *from_top(struct trash *trash, const char *path)
{
    return *trash->base ? arena_format(&trash->arena, "%s/%s", trash->base, path) : path;
}

static const char *absolute(struct trash *trash, const char *path, size_t length)
{
    const char *slash = length && trash->top_path[1] ? "/" : "";
    return arena_format(&trash->arena, "%s%s%.*s", trash->top_path, slash, (int)length, path);
}

/* The length of the path of the folder above the first `length` bytes. */
static size_t parent_length(const char *path, size_t length)
{
    while (length && path[--length] != '/')
        continue;
    return length;
}

/* The length of the path of the outermost folder from which a rename reaches `path`. */
static size_t volume_start(struct trash *trash, int folder, const char *path)
{
    size_t length = parent_length(path, strlen(path));
    if (trash->last_folder && strlen(trash->last_folder) == length &&
        memcmp(trash->last_folder, path, length) == 0)
        return trash->last_start;
    trash->last_folder = arena_copy(&trash->arena, path, length);
    struct stat own = {0}, above;
    fstat(folder, &own);
    while (length && !disk_is_mount_point(absolute(trash, path, length)) &&
           (stat(absolute(trash, path, parent_length(path, length)), &above) < 0 ||
            above.st_dev == own.st_dev))
        length = parent_length(path, length);
    return trash->last_start = length;
}

static struct open_batch *open_batch(struct trash *trash, const char *path, size_t length,
                                     struct error *error)
{
    struct trash_batch batch = {.holder = absolute(trash, path, length), .time = trash->time};
    for (struct open_batch *open = trash->batches; open; open = open->next) {
        if (open->batch.time == batch.time && strcmp(open->batch.holder, batch.holder) == 0)
            return open;
    }
    batch.name = trash_batch_name(batch.time, trash->peer, trash->protects, &trash->arena);
    int holder = folder_enter_all(&trash->top, arena_copy(&trash->arena, path, length), error);
    int fd = holder < 0 ? -1 : trash_batch_make(&batch, holder, error);
    if (fd < 0)
        return NULL;
    struct open_batch *open = arena_alloc(&trash->arena, sizeof *open);
    open->next = trash->batches;
    open->batch = batch;
    open->holder_length = length + (length != 0);
    folder_init(&open->folder, fd);
    open->folder.make_mode = 0700;
    open->folder.spares_trash = !trash->makes_room;
    return trash->batches = open;
}

/* Opens the folder in the entry's batch where `path`, from the top, belongs. */
static int enter_place(const struct trash_entry *entry, const char *path, struct error *error)
{
    const char *leaf;
    /* What is moved has no other name, so the way to it must be on disk first. */
    entry->batch->folder.sync_made = !entry->caller_syncs || (entry->removes && !entry->expected);
    return folder_enter(&entry->batch->folder, path + entry->batch->holder_length, &leaf, error);
}

static bool sync_place(const struct trash_entry *entry, int place, struct error *error)
{
    return entry->caller_syncs || disk_sync(place) || error_system(error, "cannot sync the trash");
}

static bool link_into_batch(struct trash_entry *entry, int folder, const char *path,
                            struct error *error)
{
    const char *leaf = path_leaf(path);
    int place = enter_place(entry, path, error);
    if (place < 0)
        return false;
    if (entry->removes) {
        entry->state = TRASH_TO_MOVE;
        return fstatat(place, leaf, &(struct stat){0}, AT_SYMLINK_NOFOLLOW) < 0 ||
               error_fail(error, CAUSE_EXISTS, "the trash has a version of it from this moment");
    }
    if (linkat(folder, leaf, place, leaf, 0) == 0) {
        entry->state = TRASH_LINKED;
        return sync_place(entry, place, error);
    }
    if (errno == EEXIST || errno == ENOENT || errno == EXDEV || errno == ENOSPC || errno == EDQUOT)
        return error_system(error, "cannot link it");
    /* The volume has no links, or it is a folder, or another user's file. */
    entry->state = TRASH_TO_MOVE;
    return true;
}

/* Tries the trash in the folder whose path is the first `length` bytes of `path`. */
static bool prepare_in(struct trash *trash, struct trash_entry *entry, int folder, const char *path,
                       size_t length, struct error *error)
{
    for (int tries = 0; tries < TRIES;) {
        entry->batch = open_batch(trash, path, length, error);
        if (entry->batch && link_into_batch(entry, folder, path, error))
            return true;
        if (entry->batch)
            entry->batch->untidy = true;
        errno = error->number;
        if (trash->makes_room && trash_make_room(folder, 0))
            continue;
        /* The batch has a version of this path already, or has just been removed. */
        if (error->cause != CAUSE_EXISTS && error->cause != CAUSE_WRONG_TYPE &&
            error->cause != CAUSE_NOT_FOUND)
            break;
        start_batch(trash);
        tries++;
    }
    return false;
}

static bool not_kept(const struct trash_entry *entry, struct error *error)
{
    if (entry->removes)
        return error_wrap(error, "not removed, because it cannot be kept in the trash");
    return error_wrap(error, "not replaced, because the old version cannot be kept in the trash");
}

static bool prepare(struct trash *trash, struct trash_entry *entry, int folder, const char *path,
                    const struct stat *status, struct error *error)
{
    /* Of two versions of a file, the later must be in the later batch, whichever job took it. */
    if (!trash->batches &&
        (trash->time != newest_batch || !trash->time || clock_ms() - trash->started >= BATCH_MS))
        start_batch(trash);
    entry->inode = status->st_ino;
    size_t last = parent_length(path, strlen(path));
    for (size_t length = volume_start(trash, folder, path);
         !prepare_in(trash, entry, folder, path, length, error);
         length += 1 + strcspn(path + length + 1, "/")) {
        entry->state = TRASH_ABSENT;
        if (error->number == EXDEV && disk_is_mount_point(absolute(trash, path, strlen(path)))) {
            errno = EBUSY;
            return error_system(error, "it is a mount point, so it cannot be replaced");
        }
        if (length == last || error->cause == CAUSE_NO_SPACE || error->cause == CAUSE_IO)
            return not_kept(entry, error);
    }
    return true;
}

bool trash_prepare(struct trash *trash, struct trash_entry *entry, int folder, const char *path,
                   struct error *error)
{
    struct stat status;
    if (fstatat(folder, path_leaf(path), &status, AT_SYMLINK_NOFOLLOW) == 0)
        return prepare(trash, entry, folder, from_top(trash, path), &status, error);
    return errno == ENOENT || error_system(error, "cannot look at the destination");
}

/* Linux refuses a link to another user's file, but not to ours. So the replacement is linked into
 * the trash and swapped with the old file, and the name is never missing. */
static bool exchange(int folder, const char *leaf, const char *replacement, int place)
{
    if (!replacement || linkat(folder, replacement, place, leaf, 0) < 0)
        return false;
    if (disk_exchange(folder, leaf, place, leaf))
        return true;
    unlinkat(place, leaf, 0);
    return false;
}

bool trash_take(struct trash *trash, struct trash_entry *entry, int folder, const char *path,
                const char *replacement, struct error *error)
{
    const char *leaf = path_leaf(path);
    struct stat status;
    if (fstatat(folder, leaf, &status, AT_SYMLINK_NOFOLLOW) < 0) {
        entry->state = TRASH_ABSENT;
        return errno == ENOENT || error_system(error, "cannot look at the destination");
    }
    if (replacement && S_ISDIR(status.st_mode))
        return error_fail(error, CAUSE_WRONG_TYPE, "a folder is in its place at the destination");
    path = from_top(trash, path);
    /* Another program may have put a file there since. */
    if (entry->state == TRASH_ABSENT || entry->inode != status.st_ino) {
        *entry = (struct trash_entry){.removes = entry->removes,
                                      .caller_syncs = entry->removes && entry->caller_syncs};
        if (!prepare(trash, entry, folder, path, &status, error))
            return false;
    }
    if (entry->state == TRASH_LINKED)
        return true;
    int place = enter_place(entry, path, error);
    if (place < 0)
        return not_kept(entry, error);
    if (exchange(folder, leaf, replacement, place)) {
        entry->state = TRASH_EXCHANGED;
        return true;
    }
    while (renameat(folder, leaf, place, leaf) < 0) {
        if (!trash->makes_room || !trash_make_room(folder, 0))
            return error_system(error, "cannot move it") || not_kept(entry, error);
    }
    entry->state = TRASH_MOVED;
    return true;
}

bool trash_entry_has_name(const struct trash_entry *entry)
{
    return entry->state == TRASH_LINKED || entry->state == TRASH_EXCHANGED;
}

static bool is_same_file(int folder, int other, const char *leaf)
{
    struct stat a, b;
    return fstatat(folder, leaf, &a, AT_SYMLINK_NOFOLLOW) == 0 &&
           fstatat(other, leaf, &b, AT_SYMLINK_NOFOLLOW) == 0 && a.st_ino == b.st_ino;
}

void trash_finish(struct trash *trash, struct trash_entry *entry, int folder, const char *path,
                  bool replaced)
{
    if (!entry->batch || (replaced && entry->state == TRASH_LINKED))
        return;
    struct error error;
    const char *leaf = path_leaf(path);
    int place = enter_place(entry, from_top(trash, path), &error);
    entry->batch->untidy = entry->batch->untidy || !replaced || entry->state == TRASH_ABSENT;
    if (place >= 0 && !replaced && entry->state == TRASH_LINKED &&
        is_same_file(folder, place, leaf))
        unlinkat(place, leaf, 0);
    else if (place >= 0 && !replaced && entry->state == TRASH_MOVED &&
             fstatat(folder, leaf, &(struct stat){0}, AT_SYMLINK_NOFOLLOW) < 0)
        renameat(place, leaf, folder, leaf);
    else if (place < 0 || !sync_place(entry, place, &error))
        log_warn("%s: %s", path, error.text);
}

void trash_expect(struct trash *trash, int folder, const char *path)
{
    struct trash_entry entry = {.caller_syncs = true, .removes = true, .expected = true};
    trash_prepare(trash, &entry, folder, path, &(struct error){0});
}

bool trash_move(struct trash *trash, int folder, const char *path, bool caller_syncs,
                struct error *error)
{
    struct trash_entry entry = {.caller_syncs = caller_syncs, .removes = true};
    bool ok = trash_take(trash, &entry, folder, path, NULL, error);
    trash_finish(trash, &entry, folder, path, ok);
    return ok;
}
