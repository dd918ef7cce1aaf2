#include "services/transfer/disk/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/os/disk.h"
#include "services/transfer/disk/path.h"

/* A folder that is moved away must not keep drawing files after it. */
#define REMEMBER_MS 10
#define FOLDER_FLAGS (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)

void folder_init(struct folder *folder, int root)
{
    *folder = (struct folder){.root = root, .fd = -1};
}

static void leave(struct folder *folder)
{
    if (folder->fd >= 0 && folder->fd != folder->root)
        close(folder->fd);
    folder->fd = -1;
}

void folder_free(struct folder *folder)
{
    leave(folder);
    name_collision_free(&folder->collisions);
}

static void move_to(struct folder *folder, int fd)
{
    leave(folder);
    folder->fd = fd;
    folder->true_mode = 0;
    folder->exact = !folder->check_names || disk_names_are_exact(fd);
}

bool folder_unlock(struct folder *folder)
{
    int cause = errno;
    struct stat status;
    bool changed = cause == EACCES && folder->make_mode && folder->fd != folder->root &&
                   fstat(folder->fd, &status) == 0 && (status.st_mode & S_IRWXU) != S_IRWXU &&
                   fchmod(folder->fd, (status.st_mode & 07777) | S_IRWXU) == 0 &&
                   fstat(folder->fd, &status) == 0 && (status.st_mode & S_IRWXU) == S_IRWXU;
    errno = cause;
    return changed;
}

bool folder_check_name(struct folder *folder, const char *leaf, struct error *error)
{
    if (folder->exact || name_collision_is_exact(&folder->collisions, folder->fd, leaf))
        return true;
    return error_set(error, FAULT_FAILED,
                     "the destination's file system takes '%s' for another name that is already "
                     "there; rename one of them",
                     leaf);
}

static bool make(struct folder *folder, const char *name)
{
    int made = mkdirat(folder->fd, name, folder->make_mode);
    if (made < 0 && folder_unlock(folder))
        made = mkdirat(folder->fd, name, folder->make_mode);
    if (made < 0)
        return errno == EEXIST;
    if (!folder->made)
        folder->made = (unsigned)path_depth(folder->path);
    return !folder->sync_made || fsync(folder->fd) == 0 || errno == EINVAL;
}

static int open_or_make(struct folder *folder, const char *name)
{
    int fd = openat(folder->fd, name, FOLDER_FLAGS);
    if (fd >= 0 || !folder->make_mode)
        return fd;
    bool mended =
        errno == ENOENT
            ? make(folder, name)
            : errno == EACCES && (folder_unlock(folder) ||
                                  fchmodat(folder->fd, name, S_IRWXU, AT_SYMLINK_NOFOLLOW) == 0);
    return mended ? openat(folder->fd, name, FOLDER_FLAGS) : -1;
}

/* Goes down one name, which ends at `end` in folder->path. */
static bool descend(struct folder *folder, const char *name, char *end, struct error *error)
{
    char after = *end;
    *end = '\0';
    int fd = open_or_make(folder, name);
    if (fd < 0 && (errno == ENOTDIR || errno == ELOOP))
        error_format(error, FAULT_FAILED, ENOTDIR,
                     "'%s' is a file or a link, which is not followed", folder->path);
    else if (fd < 0)
        error_system(error, "cannot open the folder '%s'", folder->path);
    bool ok = fd >= 0 && folder_check_name(folder, name, error);
    *end = after;
    if (ok)
        move_to(folder, fd);
    else if (fd >= 0)
        close(fd);
    return ok;
}

static int enter(struct folder *folder, const char *path, size_t length, struct error *error)
{
    int64_t now = clock_ms();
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
        ok = descend(folder, name, end, error);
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
    return enter(folder, path, *leaf == path ? 0 : (size_t)(*leaf - path) - 1, error);
}

int folder_enter_all(struct folder *folder, const char *path, struct error *error)
{
    return enter(folder, path, strlen(path), error);
}

int folder_open_entry(struct folder *folder, const char *path, struct error *error)
{
    const char *leaf;
    int parent = folder_enter(folder, path, &leaf, error);
    if (parent < 0)
        return -1;
    int fd = openat(parent, leaf, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0)
        error_system(error, "cannot read '%s'", leaf);
    return fd;
}

int folder_open_file(struct folder *folder, const char *path, struct stat *status,
                     struct error *error)
{
    int fd = folder_open_entry(folder, path, error);
    if (fd < 0)
        return -1;
    if (fstat(fd, status) < 0)
        error_system(error, "cannot read '%s'", path_leaf(path));
    else if (!S_ISREG(status->st_mode))
        error_set(error, FAULT_FAILED, "'%s' is not a regular file", path_leaf(path));
    else
        return fd;
    close(fd);
    return -1;
}
