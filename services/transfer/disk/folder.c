#include "services/transfer/disk/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/os/disk.h"
#include "lib/os/disk_cache.h"
#include "lib/os/machine.h"
#include "proto/digest.h"
#include "services/transfer/disk/path.h"
#include "services/transfer/disk/trash_store.h"

/* A folder that is moved away must not keep drawing files after it. */
#define REMEMBER_MS 10
#define LEASE_MS 50000 /* the kernel gives the holder of a lease 45 s to let go */
#define FOLDER_FLAGS (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)

void folder_init(struct folder *folder, int root)
{
    *folder = (struct folder){.root = root, .fd = -1, .own_names.lock = PTHREAD_MUTEX_INITIALIZER};
}

bool folder_fail(struct error *error, const char *what)
{
    if (errno != EDEADLK)
        return error_system(error, "%s", what);
    return error_fail(error, CAUSE_NOT_DOWNLOADED,
                      "%s: it is only in iCloud or another cloud drive; choose Download Now for it "
                      "in Finder, and try again",
                      what);
}

bool folder_check_downloaded(const struct stat *status, const char *what, struct error *error)
{
    if (!(disk_flags(status) & DISK_DATALESS))
        return true;
    errno = EDEADLK;
    return folder_fail(error, what);
}

static void leave(struct folder *folder)
{
    if (folder->fd >= 0 && folder->fd != folder->root)
        close(folder->fd);
    folder->fd = -1;
}

void folder_forget(struct folder *folder)
{
    leave(folder);
}

void folder_free(struct folder *folder)
{
    leave(folder);
    name_collision_free(&folder->own_names);
}

static void move_to(struct folder *folder, int fd)
{
    leave(folder);
    folder->fd = fd;
    folder->true_mode = 0;
    folder->exact = !folder->check_names || disk_names_are_exact(fd);
}

/* Gives the owner full access to the folder last entered, or with a `name` to one in it. */
static bool unlock(struct folder *folder, const char *name)
{
    struct stat before, after;
    if (!folder->make_mode || folder->keeps_modes || (!name && folder->fd == folder->root) ||
        (name ? fstatat(folder->fd, name, &before, AT_SYMLINK_NOFOLLOW)
              : fstat(folder->fd, &before)) < 0 ||
        !S_ISDIR(before.st_mode) || (before.st_mode & S_IRWXU) == S_IRWXU)
        return false;
    mode_t mode = (before.st_mode & 07777) | S_IRWXU;
    if (name ? fchmodat(folder->fd, name, mode, AT_SYMLINK_NOFOLLOW) < 0 ||
                   fstatat(folder->fd, name, &after, AT_SYMLINK_NOFOLLOW) < 0
             : fchmod(folder->fd, mode) < 0 || fstat(folder->fd, &after) < 0)
        return false;
    bool changed = (after.st_mode & S_IRWXU) == S_IRWXU;
    if (changed && folder->history) {
        pthread_mutex_lock(&folder->history->lock);
        buffer_add(&folder->history->unlocked, &before, sizeof before);
        pthread_mutex_unlock(&folder->history->lock);
    }
    return changed;
}

bool folder_unlock(struct folder *folder)
{
    int number = errno;
    bool changed = number == EACCES && unlock(folder, NULL);
    errno = number;
    return changed;
}

mode_t folder_locked_mode(struct folder *folder, const struct stat *status)
{
    mode_t mode = status->st_mode;
    struct buffer *unlocked = &folder->history->unlocked;
    pthread_mutex_lock(&folder->history->lock);
    struct stat *known = (void *)unlocked->data;
    for (size_t i = unlocked->size / sizeof *known; i--;) {
        if (known[i].st_ino == status->st_ino && known[i].st_dev == status->st_dev) {
            mode = known[i].st_mode;
            unlocked->size -= sizeof *known;
            known[i] = known[unlocked->size / sizeof *known];
        }
    }
    pthread_mutex_unlock(&folder->history->lock);
    return mode & 07777;
}

static struct name_collision *names_of(struct folder *folder)
{
    return folder->history ? &folder->history->names : &folder->own_names;
}

/* While a path is being entered, `name` is the end of folder->path itself. */
static bool check_spelling(struct folder *folder, const char *name, struct error *error)
{
    char path[2 * LIMIT_PATH + 2];
    const char *rest = name == path_leaf(folder->path) ? "" : name;
    snprintf(path, sizeof path, "%s%s%s", folder->path, *folder->path && *rest ? "/" : "", rest);
    return name_collision_is_exact(names_of(folder), folder->fd, path) ||
           name_collision_refuse(name, error);
}

struct volume *folder_volume(struct folder *folder)
{
    struct stat status;
    if (fstat(folder->fd, &status) < 0 || status.st_dev != folder->volume.device)
        volume_init(&folder->volume, folder->fd, !folder->make_mode);
    folder->volume.root = folder->fd;
    return &folder->volume;
}

bool folder_check_new_name(struct folder *folder, const char *name, struct error *error)
{
    return (folder->check_names && folder->exact) ||
           volume_check_path(folder_volume(folder), name, error);
}

bool folder_check_name(struct folder *folder, const char *leaf, struct error *error)
{
    return folder->exact || check_spelling(folder, leaf, error);
}

/* For an entry of the folder last entered. `status` is NULL if it has not been looked at. */
static bool check_allowed(struct folder *folder, const char *name, const struct stat *status,
                          struct error *error)
{
    const char *refusal = access_refusal(folder->access, folder->fd, name, status);
    if (refusal)
        return error_fail(error, CAUSE_PERMISSION, "'%s' is refused: %s", name, refusal);
    return !status || folder->check_names ||
           !access_needs_exact_name(folder->access, status->st_dev, name) ||
           disk_names_are_exact(folder->fd) || check_spelling(folder, name, error);
}

/* A drop box may be written but not listed, so it cannot be opened to be synced by itself. */
static bool sync_new_folder(int parent, const char *name)
{
    if (disk_sync(parent))
        return true;
    int fd = errno == EBADF ? openat(parent, name, FOLDER_FLAGS) : -1;
    bool synced = fd >= 0 && disk_sync_volume(fd);
    if (fd >= 0)
        close(fd);
    return synced;
}

static bool make(struct folder *folder, const char *name)
{
    if (folder->dry_run && faccessat(folder->fd, ".", W_OK | X_OK, 0) < 0)
        return false;
    while (!folder->dry_run &&
           (folder->exact ? disk_make_folder(folder->fd, name, folder->make_mode)
                          : name_collision_mkdir(names_of(folder), folder->fd, folder->path,
                                                 folder->make_mode)) < 0) {
        if (!folder_unlock(folder) && (folder->spares_trash || !trash_make_room(folder->fd, 0)))
            return errno == EEXIST;
    }
    if (!folder->made)
        folder->made = (unsigned)path_depth(folder->path);
    return !folder->sync_made || sync_new_folder(folder->fd, name);
}

/* After EACCES. A folder of the job's gets its own mode last, and may be opened up until then. */
static bool unlock_entry(struct folder *folder, const char *name)
{
    bool searchable = faccessat(folder->fd, ".", X_OK, 0) == 0;
    bool parent = !searchable && unlock(folder, NULL);
    return (faccessat(folder->fd, name, R_OK, 0) < 0 && unlock(folder, name)) || parent;
}

/* After a failure to open it, with that errno. */
static int open_again(struct folder *folder, const char *name)
{
    if (errno == EACCES && !unlock_entry(folder, name))
        return disk_open_for_search_at(folder->fd, name);
    if (errno == ENOENT && !((folder->make_mode || folder->dry_run) && make(folder, name)))
        return -1;
    return openat(folder->fd, name, FOLDER_FLAGS);
}

/* Goes down one name, the last in folder->path. */
static bool descend(struct folder *folder, const char *name, struct error *error)
{
    if (!check_allowed(folder, name, NULL, error))
        return false;
    int fd = openat(folder->fd, name, FOLDER_FLAGS), number = errno;
    if (fd < 0 && number == ENOENT && (folder->make_mode || folder->dry_run) &&
        !folder_check_new_name(folder, name, error))
        return false;
    errno = number;
    if (fd < 0)
        fd = open_again(folder, name);
    if (fd < 0 && (errno == ENOTDIR || errno == ELOOP))
        return error_fail(error, CAUSE_WRONG_TYPE,
                          "'%s' is a file or a link, which is not followed", folder->path);
    if (fd < 0 && errno == EDEADLK)
        return folder_fail(error, "cannot open its folder");
    if (fd < 0)
        return error_system(error, "cannot open the folder '%s'", folder->path);
    struct stat status;
    bool ok =
        (!folder->access ||
         (fstat(fd, &status) == 0 ? check_allowed(folder, name, &status, error)
                                  : error_system(error, "cannot open the folder '%s'", name))) &&
        folder_check_name(folder, name, error);
    if (ok)
        move_to(folder, fd);
    else
        close(fd);
    return ok;
}

static int enter(struct folder *folder, const char *path, size_t length, struct error *error)
{
    int64_t now = clock_ms();
    folder->blocked = 0;
    if (length > LIMIT_PATH) {
        error_format(error, FAULT_FAILED, ENAMETOOLONG, "cannot open '%.300s'", path);
        return -1;
    }
    if (folder->fd >= 0 && now - folder->entered < REMEMBER_MS && strlen(folder->path) == length &&
        memcmp(folder->path, path, length) == 0)
        return folder->fd;
    memcpy(folder->path, path, length);
    folder->path[length] = '\0';
    move_to(folder, folder->root);
    bool ok = true;
    for (char *name = folder->path, *end; ok && *name; name = *end ? end + 1 : end) {
        end = name + strcspn(name, "/");
        char after = *end;
        *end = '\0';
        ok = descend(folder, name, error);
        folder->blocked = ok ? 0 : (unsigned)path_depth(folder->path) + 1;
        *end = after;
    }
    struct stat status;
    if (ok && fstat(folder->fd, &status) == 0) {
        folder->device = status.st_dev;
        folder->inode = status.st_ino;
        folder->entered = now;
        return folder->fd;
    }
    if (ok)
        error_system(error, "cannot open the folder '%s'", folder->path);
    leave(folder);
    return -1;
}

int folder_enter(struct folder *folder, const char *path, const char **leaf, struct error *error)
{
    *leaf = path_leaf(path);
    int fd = enter(folder, path, *leaf == path ? 0 : (size_t)(*leaf - path) - 1, error);
    return fd >= 0 && check_allowed(folder, *leaf, NULL, error) ? fd : -1;
}

int folder_enter_all(struct folder *folder, const char *path, struct error *error)
{
    return enter(folder, path, strlen(path), error);
}

bool folder_check_access(struct folder *folder, const char *path, struct error *error)
{
    const char *leaf;
    struct stat status;
    if (folder_enter(folder, path, &leaf, error) < 0)
        return error->cause == CAUSE_NOT_FOUND || error->cause == CAUSE_WRONG_TYPE;
    return fstatat(folder->fd, leaf, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
           check_allowed(folder, leaf, &status, error);
}

int folder_open_destination(struct folder *folder, const char *path, struct error *error)
{
    if (folder_enter_all(folder, path, error) < 0)
        return -1;
    int fd = fcntl(folder->fd, F_DUPFD_CLOEXEC, 0);
    if (fd < 0)
        error_system(error, "cannot open the destination");
    else if (*path || !folder->access) /* no job makes the top of a share */
        flock(fd, LOCK_SH | LOCK_NB);
    leave(folder);
    return fd;
}

void folder_remove_made(struct folder *folder, const char *path, unsigned made)
{
    char prefix[LIMIT_PATH + 1];
    const char *leaf;
    struct error ignored;
    folder->make_mode = 0;
    if (!made || !text_copy(prefix, sizeof prefix, path))
        return;
    for (size_t depth = path_depth(prefix); depth >= made; depth--) {
        int parent = folder_enter(folder, prefix, &leaf, &ignored);
        int fd = parent < 0 ? -1 : openat(parent, leaf, FOLDER_FLAGS);
        if (fd >= 0 && (flock(fd, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK))
            unlinkat(parent, leaf, AT_REMOVEDIR);
        if (fd >= 0)
            close(fd);
        if (depth > 1)
            prefix[leaf - prefix - 1] = '\0';
    }
}

struct digest folder_identity(int fd)
{
    char boot[MACHINE_BOOT_ID_LENGTH + 1];
    struct digest identity = {0};
    struct stat status;
    if (fstat(fd, &status) == 0 && machine_boot_id(boot, &(struct error){0}))
        digest_add_chunk(&identity, status.st_dev, status.st_ino, digest_of(boot, strlen(boot)));
    return identity;
}

int folder_open_entry(struct folder *folder, const char *path, struct error *error)
{
    const char *leaf;
    int parent = folder_enter(folder, path, &leaf, error);
    if (parent < 0)
        return -1;
    int fd = openat(parent, leaf, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    int number = errno;
    if (fd < 0 && number == EDEADLK)
        folder_fail(error, "cannot read it");
    else if (fd < 0)
        error_system(error, "cannot read '%s'", leaf);
    if (fd < 0 &&
        (number == ELOOP || number == ENXIO || number == EOPNOTSUPP)) /* a link; a socket */
        error->cause = CAUSE_WRONG_TYPE;
    return fd;
}

int folder_open_file(struct folder *folder, const char *path, struct stat *status,
                     struct error *error)
{
    int fd;
    int64_t deadline = clock_ms() + LEASE_MS;
    while ((fd = folder_open_entry(folder, path, error)) < 0 && error->cause == CAUSE_WOULD_BLOCK &&
           clock_ms() < deadline)
        clock_sleep_ms(20);
    if (fd < 0)
        return -1;
    if (fstat(fd, status) < 0)
        error_system(error, "cannot read '%s'", path_leaf(path));
    else if (!S_ISREG(status->st_mode))
        error_fail(error, CAUSE_WRONG_TYPE, "'%s' is not a regular file", path_leaf(path));
    else if (check_allowed(folder, path_leaf(path), status, error) &&
             folder_check_downloaded(status, "cannot read it", error) &&
             (!folder->uncached || disk_cache_forget(fd) ||
              error_system(error, "cannot read '%s' from its drive", path_leaf(path))))
        return fd;
    close(fd);
    return -1;
}
