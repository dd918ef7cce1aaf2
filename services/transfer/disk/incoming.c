#include "services/transfer/disk/incoming.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "lib/os/disk.h"
#include "services/transfer/disk/trash_store.h"

#define BLOCK 4096

bool incoming_claim(struct incoming *incoming, struct folder *folder, const char *path,
                    struct claimant *claimant, struct error *error)
{
    const char *leaf;
    *incoming = (struct incoming){0};
    if (folder_enter(folder, path, &leaf, error) < 0)
        return false;
    incoming->temporary = path_temporary(leaf);
    incoming->path_lock =
        path_lock_take(folder->device, folder->inode, incoming->temporary.name, claimant);
    if (!incoming->path_lock)
        error_format(error, FAULT_FAILED, EBUSY, "another job is writing it");
    return incoming->path_lock != NULL;
}

/* After a failure to make the temporary entry: removes the obstacle, if it is ours to remove. */
static bool clear_link(const struct incoming *incoming, struct folder *folder)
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

/* Claims hold within this process. Another node that writes in the same folder, or a copy of the
 * folder put in its place, can leave something else under the temporary name. */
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
    while (fd < 0 && clear_link(incoming, folder));
    struct stat status;
    if (fd < 0)
        error_system(error, "cannot create it at the destination");
    else if (fstat(fd, &status) == 0)
        incoming->inode = status.st_ino;
    return fd;
}

static void times_of(const struct msg_entry *entry, struct timespec times[2])
{
    times[0] = (struct timespec){.tv_nsec = UTIME_OMIT};
    times[1] = (struct timespec){.tv_sec = entry->mtime, .tv_nsec = (long)entry->mtime_ns};
}

bool incoming_symlink(struct incoming *incoming, struct folder *folder,
                      const struct msg_entry *entry, struct error *error)
{
    while (symlinkat(entry->target, folder->fd, incoming->temporary.name) < 0) {
        if (!clear_link(incoming, folder))
            return error_system(error, "cannot make the link at the destination");
    }
    incoming->inode = inode_at(folder->fd, incoming);
    /* Not every file system keeps a link's time, and nothing depends on it. */
    struct timespec times[2];
    times_of(entry, times);
    utimensat(folder->fd, incoming->temporary.name, times, AT_SYMLINK_NOFOLLOW);
    return true;
}

bool incoming_hardlink(struct incoming *incoming, struct folder *folder, int twin_folder,
                       const char *twin, struct error *error)
{
    while (linkat(twin_folder, twin, folder->fd, incoming->temporary.name, 0) < 0) {
        if (!clear_link(incoming, folder))
            return error_system(error, "cannot make the hard link at the destination");
    }
    incoming->inode = inode_at(folder->fd, incoming);
    return true;
}

static bool write_at(int fd, const uint8_t *bytes, size_t size, uint64_t offset, uint64_t whole)
{
    while (size) {
        ssize_t written = pwrite(fd, bytes, size, (off_t)offset);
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
    return ftruncate(fd, (off_t)length) == 0 ||
           error_system(error, "cannot set its length at the destination");
}

/* FAT and SMB refuse modes that they cannot express. */
static bool is_unsupported(void)
{
    return errno == EPERM || errno == ENOTSUP || errno == ENOSYS;
}

static mode_t mode_of(const struct msg_entry *entry)
{
    return entry->mode & (entry->type == ENTRY_FOLDER ? 01777 : 0777);
}

bool incoming_is_stamped(const struct stat *status, const struct msg_entry *entry)
{
    return (status->st_mode & 01777) == mode_of(entry) && status->st_mtim.tv_sec == entry->mtime &&
           (uint64_t)status->st_mtim.tv_nsec == entry->mtime_ns;
}

/* Some network and FUSE file systems cannot sync a folder, and say EINVAL. */
bool incoming_sync(int fd, struct error *error)
{
    if (fsync(fd) == 0 || errno == EINVAL)
        return true;
    /* Too late for this file, whose data may have been dropped, but not for the next run. */
    trash_make_room(fd, 0);
    return error_system(error, "cannot sync the destination");
}

bool incoming_set_time(int fd, const struct msg_entry *entry)
{
    struct timespec times[2];
    times_of(entry, times);
    return futimens(fd, times) == 0;
}

bool incoming_stamp(int fd, const struct msg_entry *entry, const char **warning,
                    struct error *error)
{
    if (!disk_write_xattrs(fd, entry->xattrs))
        *warning = "the destination could not keep its extended attributes";
    if (fchmod(fd, mode_of(entry)) < 0 && !is_unsupported())
        return error_system(error, "cannot set its mode at the destination");
    if (incoming_set_time(fd, entry))
        return true;
    *warning = "the destination could not keep its time";
    return is_unsupported() || error_system(error, "cannot set its time at the destination");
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
    error_set(error, FAULT_FAILED, "something else replaced its partial file at the destination");
    error->number = EEXIST;
    return error_because(error, CAUSE_CHANGED);
}

bool incoming_publish(struct incoming *incoming, struct folder *folder, const char *path,
                      bool replace, struct error *error)
{
    const char *leaf, *temporary = incoming->temporary.name;
    int parent = folder_enter(folder, path, &leaf, error);
    bool ok = parent >= 0 && incoming_check(incoming, parent, error);
    while (ok && !(replace ? renameat(parent, temporary, parent, leaf) == 0
                           : disk_rename_new(parent, temporary, leaf)))
        ok = trash_make_room(parent, 0) ||
             error_system(error, "cannot give it its name at the destination");
    /* Renaming one hard link onto another of the same file leaves both. */
    if (!ok || replace)
        incoming_discard(incoming, folder, path);
    incoming_keep(incoming);
    return ok;
}

enum verdict incoming_verdict(const struct error *error)
{
    switch (error->number) {
    case EBUSY:
        return VERDICT_BUSY;
    case EEXIST:
        return VERDICT_CHANGED;
    case ENOSPC:
    case EDQUOT:
    case EROFS:
        return VERDICT_FATAL;
    default:
        return VERDICT_FAILED;
    }
}
