#include "services/transfer/disk/removal.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/memory.h"
#include "lib/os/disk.h"
#include "lib/os/stat.h"
#include "services/transfer/disk/journal.h"
#include "services/transfer/disk/path.h"
#include "services/transfer/disk/scan.h"
#include "services/transfer/disk/sidecar.h"

#define SYNCED_SINGLY 16 /* so that a small job does not wait for other programs' writes */
#define PATIENCE_MS 5000
#define PAUSE_MS 20

/* A name that is locked against other jobs, in a folder that has been made writable. */
struct hold {
    int folder;
    const char *leaf;
    struct path_lock *lock;
    struct stat before; /* of the folder */
    bool beneath, unlocked, batch, only_unlinks;
};

/* The holder is usually an earlier run of the same command, whose sender has gone. */
static struct path_lock *lock_name(struct removal *removal, const struct folder *folder,
                                   const char *leaf)
{
    struct path_temporary temporary = path_temporary(leaf);
    const char *name = path_is_temporary(leaf) ? leaf : temporary.name;
    struct path_lock *lock;
    while (!(lock = path_lock_take(folder->device, folder->inode, name, removal->owner)) &&
           removal->owner && removal->waited_ms < PATIENCE_MS) {
        clock_sleep_ms(PAUSE_MS);
        removal->waited_ms += PAUSE_MS;
    }
    return lock;
}

static bool hold_name(struct removal *removal, struct folder *folder, const char *path,
                      struct hold *hold, struct error *error)
{
    *hold = (struct hold){.beneath = strchr(path, '/') != NULL};
    hold->folder = folder_enter(folder, path, &hold->leaf, error);
    if (hold->folder < 0)
        return false;
    hold->lock = lock_name(removal, folder, hold->leaf);
    if (!hold->lock)
        return error_fail(error, CAUSE_LOCKED, "another job is writing it");
    struct stat root;
    if (fstat(hold->folder, &hold->before) < 0 || fstat(folder->root, &root) < 0) {
        error_system(error, "cannot look at its folder");
        path_lock_release(hold->lock);
        return false;
    }
    hold->unlocked = hold->beneath && !(hold->before.st_mode & S_IWUSR) &&
                     fchmod(hold->folder, (hold->before.st_mode & 07777) | S_IWUSR) == 0;
    hold->batch =
        removal->batches && removal->changes >= SYNCED_SINGLY && folder->device == root.st_dev;
    return true;
}

static void settle(struct removal *removal)
{
    trash_settle(removal->trash);
    removal->unsettled = 0;
}

static bool sync_volume(struct removal *removal, struct error *error)
{
    if (!disk_sync_volume(removal->folder->root))
        return error_system(error, "cannot sync the destination");
    removal->unsynced = removal->renamed = false;
    return true;
}

/* Returns `changed`, unless the change cannot be made durable. */
static bool release(struct removal *removal, struct hold *hold, bool changed, struct error *error)
{
    path_lock_release(hold->lock);
    if (hold->unlocked)
        fchmod(hold->folder, hold->before.st_mode & 07777);
    if (!changed)
        return false;
    if (removal->keeps_times && hold->beneath)
        futimens(hold->folder, (struct timespec[]){{0, UTIME_NOW}, stat_modified(&hold->before)});
    removal->changes++;
    if (++removal->unsettled == REMOVAL_GROUP)
        settle(removal);
    removal->unsynced = removal->unsynced || hold->batch;
    removal->renamed = removal->renamed || (hold->batch && !hold->only_unlinks);
    return hold->batch || disk_sync(hold->folder) || error_system(error, "cannot sync its folder");
}

static bool check_file(const struct hold *hold, const struct stat *expected, struct error *error)
{
    struct stat status;
    if (fstatat(hold->folder, hold->leaf, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return error_system(error, "cannot look at it");
    if (S_ISDIR(status.st_mode) ||
        (expected &&
         (status.st_size != expected->st_size || status.st_mtime != expected->st_mtime ||
          stat_modified(&status).tv_nsec != stat_modified(expected).tv_nsec)))
        return error_fail(error, CAUSE_CHANGED, "it stays, because it has just been changed");
    return folder_check_downloaded(&status, "cannot keep it in the trash", error);
}

static bool has_sidecar(const struct removal *removal, const struct hold *hold)
{
    return removal->has_sidecars &&
           sidecar_read(hold->folder, hold->leaf, removal->folder->access, NULL) == SIDECAR_FOUND;
}

/* After its owner: the volume may have seen to it already. */
static bool take_sidecar(struct removal *removal, const struct hold *hold, const char *path,
                         struct error *error)
{
    if (!has_sidecar(removal, hold))
        return true;
    char *sidecar = sidecar_path(path);
    bool ok = trash_move(removal->trash, hold->folder, sidecar, hold->batch, error) ||
              error_wrap(error, "its attributes in %s stay", path_leaf(sidecar));
    free(sidecar);
    return ok;
}

const char *removal_refusal(const struct removal *removal, int folder, dev_t device,
                            const char *path, const struct stat *status)
{
    const char *leaf = path_leaf(path);
    const char *reason = access_refusal(removal->folder->access, folder, leaf, status);
    reason = reason ? reason : access_refusal(removal->fixed, folder, leaf, status);
    if (reason || !S_ISDIR(status->st_mode))
        return reason;
    char *location = memory_format("%s/%s", removal->location, path);
    bool mounted = status->st_dev != device || disk_is_mount_point(location);
    free(location);
    return mounted ? "another volume is mounted there" : NULL;
}

bool removal_is_many(const struct removal *removal, size_t count)
{
    return removal->batches && count > SYNCED_SINGLY;
}

bool removal_expect(struct removal *removal, const char *const *paths, size_t count,
                    struct error *error)
{
    struct stat root;
    if (!removal_is_many(removal, count) || fstat(removal->folder->root, &root) < 0)
        return true;
    settle(removal);
    for (size_t i = 0; i < count; i++) {
        const char *leaf = path_leaf(paths[i]);
        size_t length = (size_t)(leaf - paths[i]);
        if (i && path_leaf(paths[i - 1]) == paths[i - 1] + length &&
            memcmp(paths[i - 1], paths[i], length) == 0)
            continue;
        int folder = folder_enter(removal->folder, paths[i], &leaf, &(struct error){0});
        if (folder >= 0 && removal->folder->device == root.st_dev)
            trash_expect(removal->trash, folder, paths[i]);
    }
    return sync_volume(removal, error);
}

bool removal_take(struct removal *removal, const char *path, const struct stat *expected,
                  struct error *error)
{
    struct hold hold;
    return hold_name(removal, removal->folder, path, &hold, error) &&
           release(removal, &hold,
                   check_file(&hold, expected, error) &&
                       trash_move(removal->trash, hold.folder, path, hold.batch, error) &&
                       take_sidecar(removal, &hold, path, error),
                   error);
}

static void drop_partial_file(struct removal *removal, const char *folder, const char *name)
{
    struct arena arena = {0};
    const char *location = arena_format(&arena, "%s/%s", removal->location, folder);
    struct home_path journal = journal_of(removal->home, location, strlen(location), name);
    struct msg_journal_record record;
    struct error ignored;
    struct hold hold;
    if ((!removal->peer || !journal_read(journal.path, &record, &arena) ||
         strcmp(record.peer, removal->peer) == 0) &&
        hold_name(removal, removal->folder, arena_format(&arena, "%s/%s", folder, name), &hold,
                  &ignored) &&
        release(removal, &hold, unlinkat(hold.folder, name, 0) == 0, &ignored))
        journal_remove(journal.path);
    arena_free(&arena);
}

static void evict_writer(struct removal *removal, const char *folder, const char *name)
{
    (void)folder;
    struct path_lock *lock = lock_name(removal, removal->folder, name);
    if (lock)
        path_lock_release(lock);
}

static void visit_partial_files(struct removal *removal, const char *path,
                                void (*visit)(struct removal *, const char *folder,
                                              const char *name))
{
    int folder = folder_enter_all(removal->folder, path, &(struct error){0});
    int fd = folder < 0 ? -1 : openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *entries = fd < 0 ? NULL : fdopendir(fd);
    for (const struct dirent *entry; entries && (entry = readdir(entries));) {
        if (path_is_temporary(entry->d_name))
            visit(removal, path, entry->d_name);
    }
    if (entries)
        closedir(entries);
    else if (fd >= 0)
        close(fd);
}

void removal_tidy(struct removal *removal, const char *path)
{
    visit_partial_files(removal, path, drop_partial_file);
}

void removal_evict(struct removal *removal, const char *path)
{
    visit_partial_files(removal, path, evict_writer);
}

/* The files that were moved out of it must be safe under their new names first. */
static bool remove_folder(struct removal *removal, struct hold *hold, struct error *error)
{
    if (removal->renamed && !sync_volume(removal, error))
        return false;
    hold->only_unlinks = !has_sidecar(removal, hold);
    if (unlinkat(hold->folder, hold->leaf, AT_REMOVEDIR) == 0)
        return true;
    if (errno == ENOTEMPTY || errno == EEXIST)
        return error_fail(error, CAUSE_EXISTS, "the folder stays, because something is left in it");
    return error_system(error, "cannot remove the folder");
}

bool removal_take_folder(struct removal *removal, const char *path, struct error *error)
{
    struct hold hold;
    removal_tidy(removal, path);
    return hold_name(removal, removal->folder, path, &hold, error) &&
           release(removal, &hold,
                   remove_folder(removal, &hold, error) &&
                       take_sidecar(removal, &hold, path, error),
                   error);
}

/* One pass over a tree. */
struct sweep {
    struct removal *removal;
    enum {
        SWEEP_CHECK,
        SWEEP_FILES,
        SWEEP_FOLDERS
    } pass;
    uint64_t files;
    struct error *error;
};

struct listing {
    struct sweep *sweep;
    const char *path;
    dev_t device;
    struct buffer files, folders;
    bool failed;
};

static bool list_entry(void *context, int folder, const char *name, const struct stat *status)
{
    struct listing *listing = context;
    const struct removal *removal = listing->sweep->removal;
    char *path = memory_format("%s/%s", listing->path, name);
    const char *reason = !status ? "it cannot be looked at"
                         : strlen(path) > LIMIT_PATH
                             ? "its path is over the limit of 4095 bytes"
                             : removal_refusal(removal, folder, listing->device, path, status);
    listing->failed = reason != NULL;
    if (reason)
        error_fail(listing->sweep->error, CAUSE_PERMISSION, "%.400s must stay: %s", path, reason);
    else if (!removal->has_sidecars || !sidecar_has_prefix(name) ||
             !sidecar_is_attached(folder, name, removal->folder->access))
        scan_keep_name(S_ISDIR(status->st_mode) ? &listing->folders : &listing->files, path);
    free(path);
    return !listing->failed;
}

static bool sweep_folder(struct sweep *sweep, const char *path)
{
    struct removal *removal = sweep->removal;
    struct error *error = sweep->error;
    if (path_depth(path) > PATH_DEPTH_MAX)
        return error_fail(error, CAUSE_LIMIT, "it is over the limit of 512 folders deep");
    int fd = folder_enter_all(removal->folder, path, error);
    struct listing listing = {.sweep = sweep, .path = path, .device = removal->folder->device};
    bool ok = fd >= 0 &&
              (scan_folder(fd, ".", &(struct scan){.visit = list_entry, .context = &listing}) ||
               (!listing.failed && error_system(error, "cannot read %.400s", path)));
    for (const char *file = NULL;
         ok && sweep->pass != SWEEP_CHECK && (file = scan_next_name(&listing.files, file));
         sweep->files += ok)
        ok = removal_take(removal, file, NULL, error) || error_wrap(error, "%.400s", file);
    buffer_free(&listing.files);
    for (const char *inner = NULL; ok && (inner = scan_next_name(&listing.folders, inner));)
        ok = sweep_folder(sweep, inner);
    buffer_free(&listing.folders);
    return ok && (sweep->pass != SWEEP_FOLDERS || removal_take_folder(removal, path, error) ||
                  error_wrap(error, "%.400s", path));
}

bool removal_take_tree(struct removal *removal, const char *path, uint64_t *files,
                       struct error *error)
{
    struct sweep sweep = {.removal = removal, .error = error};
    if (!sweep_folder(&sweep, path))
        return error_wrap(error, "nothing was removed");
    sweep.pass = SWEEP_FILES;
    bool ok = sweep_folder(&sweep, path);
    sweep.pass = SWEEP_FOLDERS;
    ok = ok && sweep_folder(&sweep, path);
    *files += sweep.files;
    return ok || !sweep.files || error_wrap(error, "a part of it is in the trash");
}

static bool rename_with_sidecar(const struct removal *removal, const struct hold *from,
                                const struct hold *to, struct error *error)
{
    if (!disk_rename_new(from->folder, from->leaf, to->folder, to->leaf))
        return error_system(error, "cannot move it");
    if (!has_sidecar(removal, from))
        return true;
    /* If this fails, the job finds the attributes missing, and sends them. */
    char *old = sidecar_path(from->leaf), *new = sidecar_path(to->leaf);
    if (access_allows(removal->folder->access, to->folder, new, NULL))
        disk_rename_new(from->folder, old, to->folder, new);
    free(old);
    free(new);
    return true;
}

bool removal_move(struct removal *removal, const char *path, const struct stat *expected,
                  struct folder *target, const char *to, struct error *error)
{
    struct hold old, new;
    if (!hold_name(removal, target, to, &new, error))
        return false;
    bool moved = folder_check_new_name(target, new.leaf, error) &&
                 hold_name(removal, removal->folder, path, &old, error) &&
                 release(removal, &old,
                         check_file(&old, expected, error) &&
                             rename_with_sidecar(removal, &old, &new, error),
                         error);
    return release(removal, &new, moved, error);
}

bool removal_finish(struct removal *removal, struct error *error)
{
    settle(removal);
    return !removal->unsynced || sync_volume(removal, error);
}
