#include "services/transfer/disk/incoming.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/os/disk.h"
#include "lib/os/random.h"
#include "lib/os/stat.h"
#include "services/transfer/disk/metadata.h"
#include "services/transfer/disk/trash_store.h"

#define BLOCK 4096

bool incoming_lock(struct incoming *incoming, struct folder *folder, const char *path,
                   struct lock_owner *owner, struct error *error)
{
    const char *leaf;
    *incoming = (struct incoming){0};
    if (folder_enter(folder, path, &leaf, error) < 0 || !folder_check_new_name(folder, leaf, error))
        return false;
    incoming->temporary = path_temporary(leaf);
    incoming->path_lock =
        path_lock_take(folder->device, folder->inode, incoming->temporary.name, owner);
    if (!incoming->path_lock)
        error_fail(error, CAUSE_LOCKED, "another job is writing it");
    return incoming->path_lock != NULL;
}

/* After a failure to make the temporary entry: removes the obstacle, if it is ours to remove. */
static bool remove_obstacle(const struct incoming *incoming, struct folder *folder)
{
    return (errno == EEXIST && unlinkat(folder->fd, incoming->temporary.name, 0) == 0) ||
           folder_unlock(folder) || trash_make_room(folder->fd, 0);
}

static ino_t inode_at(int folder, const struct incoming *incoming)
{
    struct stat status;
    bool found = fstatat(folder, incoming->temporary.name, &status, AT_SYMLINK_NOFOLLOW) == 0;
    return found ? status.st_ino : 0;
}

/* Path locks hold within this process. Another node that writes in the same folder, or a copy of
 * the folder put in its place, can leave something else under the temporary name. */
static bool is_ours(int folder, const struct incoming *incoming)
{
    return inode_at(folder, incoming) == incoming->inode;
}

int incoming_create(struct incoming *incoming, struct folder *folder, struct error *error)
{
    int fd;
    do
        fd = openat(folder->fd, incoming->temporary.name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC,
                    0600);
    while (fd < 0 && remove_obstacle(incoming, folder));
    struct stat status;
    if (fd < 0)
        error_system(error, "cannot create it at the destination");
    else if (fstat(fd, &status) == 0)
        incoming->inode = status.st_ino;
    return fd;
}

bool incoming_symlink(struct incoming *incoming, struct folder *folder,
                      const struct msg_entry *entry, struct error *error)
{
    while (symlinkat(entry->target, folder->fd, incoming->temporary.name) < 0) {
        if (!remove_obstacle(incoming, folder))
            return error_system(error, "cannot make the link at the destination");
    }
    incoming->inode = inode_at(folder->fd, incoming);
    metadata_set_link_time(folder->fd, incoming->temporary.name, entry);
    return true;
}

bool incoming_hardlink(struct incoming *incoming, struct folder *folder, int first_folder,
                       const char *first, struct error *error)
{
    while (linkat(first_folder, first, folder->fd, incoming->temporary.name, 0) < 0) {
        if (!remove_obstacle(incoming, folder))
            return error_system(error, "cannot make the hard link at the destination");
    }
    incoming->inode = inode_at(folder->fd, incoming);
    return true;
}

static bool write_at(int fd, const uint8_t *bytes, size_t size, uint64_t offset, uint64_t whole)
{
    while (size) {
        ssize_t written = pwrite(fd, bytes, size, (off_t)offset);
        struct stat status;
        /* Some FUSE file systems can only append. */
        if (written < 0 && errno == ESPIPE && fstat(fd, &status) == 0 &&
            (uint64_t)status.st_size == offset)
            written = write(fd, bytes, size);
        if (written < 0 && trash_make_room(fd, whole))
            continue;
        if (written <= 0)
            return false;
        bytes += written;
        offset += (size_t)written;
        size -= (size_t)written;
    }
    return true;
}

bool incoming_write(int fd, struct blob data, uint64_t offset, bool sparse, uint64_t size,
                    struct error *error)
{
    static const uint8_t zeros[BLOCK];
    size_t start = 0;
    bool ok = true;
    for (size_t at = 0; ok && sparse && at + BLOCK <= data.size; at += BLOCK) {
        if (memcmp(data.data + at, zeros, BLOCK) == 0) {
            ok = write_at(fd, data.data + start, at - start, offset + start, 0);
            start = at + BLOCK;
        }
    }
    return (ok && write_at(fd, data.data + start, data.size - start, offset + start,
                           sparse ? 0 : size)) ||
           error_system(error, "cannot write it at the destination");
}

bool incoming_set_length(int fd, uint64_t length, struct error *error)
{
    struct stat status;
    return (fstat(fd, &status) == 0 && (uint64_t)status.st_size == length) ||
           ftruncate(fd, (off_t)length) == 0 ||
           error_system(error, "cannot set its length at the destination");
}

bool incoming_write_out(int fd, struct error *error)
{
    return disk_write_out(fd) || error_system(error, "cannot write it at the destination");
}

/* A drop box may not be opened for reading, so its volume is synced through a file made in it. */
static bool sync_unlisted(int folder)
{
    char unique[17];
    random_hex(unique, sizeof unique);
    struct path_temporary temporary = path_temporary(unique);
    int fd = openat(folder, temporary.name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return errno == EACCES;
    bool synced = unlinkat(folder, temporary.name, 0) == 0 && disk_sync_volume(fd);
    close(fd);
    return synced;
}

/* Some network and FUSE file systems cannot sync a folder, and say EINVAL. */
bool incoming_sync(int fd, struct error *error)
{
    if (disk_sync(fd) || (errno == EBADF && sync_unlisted(fd)))
        return true;
    /* Too late for this file, whose data may have been dropped, but not for the next run. */
    trash_make_room(fd, 0);
    return error_system(error, "cannot sync the destination");
}

/* SMB and some FUSE file systems date a file when they upload it, which is when it is closed. */
bool incoming_close(const struct incoming *incoming, int fd, int folder, struct error *error)
{
    const char *name = incoming->temporary.name;
    struct stat before, after;
    bool checks = folder >= 0 && fstat(fd, &before) == 0;
    if (close(fd) < 0 && errno != EINTR)
        return error_system(error, "cannot write it at the destination");
    if (checks && fstatat(folder, name, &after, AT_SYMLINK_NOFOLLOW) == 0 &&
        llabs(after.st_mtime - before.st_mtime) > 2)
        utimensat(folder, name, (struct timespec[]){{0, UTIME_NOW}, stat_modified(&before)},
                  AT_SYMLINK_NOFOLLOW);
    return true;
}

void incoming_keep(struct incoming *incoming)
{
    if (incoming->path_lock)
        path_lock_release(incoming->path_lock);
    incoming->path_lock = NULL;
}

void incoming_discard_in(struct incoming *incoming, int folder)
{
    if (incoming->inode && folder >= 0 && is_ours(folder, incoming))
        unlinkat(folder, incoming->temporary.name, 0);
    incoming_keep(incoming);
}

void incoming_discard(struct incoming *incoming, struct folder *folder, const char *path)
{
    const char *leaf;
    struct error ignored;
    if (incoming->path_lock)
        incoming_discard_in(incoming, folder_enter(folder, path, &leaf, &ignored));
}

bool incoming_check(struct incoming *incoming, int folder, struct error *error)
{
    if (is_ours(folder, incoming))
        return true;
    incoming_keep(incoming);
    return error_fail(error, CAUSE_CHANGED,
                      "something else replaced its partial file at the destination");
}

static bool refuse_name(struct error *error)
{
    int number = errno;
    error_system(error, "cannot give it its name at the destination%s",
                 number == EBUSY    ? ", where the old file is a mount point or in use"
                 : number == EINVAL ? ", whose file system may not allow that name"
                                    : "");
    return number == EINVAL ? error_because(error, CAUSE_BAD_NAME) : false;
}

bool incoming_publish(struct incoming *incoming, struct folder *folder, const char *path,
                      bool replace, struct error *error)
{
    const char *leaf, *temporary = incoming->temporary.name;
    int parent = folder_enter(folder, path, &leaf, error);
    bool ours = parent >= 0 && incoming_check(incoming, parent, error), ok = ours;
    while (ok && !(replace ? renameat(parent, temporary, parent, leaf) == 0
                           : disk_rename_new(parent, temporary, parent, leaf)))
        ok = trash_make_room(parent, 0) || refuse_name(error);
    /* After a failed rename, FUSE may show the file under a new inode number. */
    if (ours && !ok)
        unlinkat(parent, temporary, 0);
    /* Renaming one hard link onto another of the same file leaves both. */
    else if (!ok || replace)
        incoming_discard(incoming, folder, path);
    incoming_keep(incoming);
    return ok;
}

enum verdict incoming_verdict(const struct error *error)
{
    if (error->cause == CAUSE_LOCKED || error->number == EMFILE)
        return VERDICT_BUSY;
    if (error->cause == CAUSE_EXISTS || error->cause == CAUSE_CHANGED)
        return VERDICT_CHANGED;
    bool full = error->cause == CAUSE_NO_SPACE || error->cause == CAUSE_READ_ONLY;
    return full ? VERDICT_FATAL : VERDICT_FAILED;
}
