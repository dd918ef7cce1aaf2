#include "lib/os/disk.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

/* Older releases of musl have neither call. */
#ifndef __GLIBC__
#ifndef STATX_BTIME
#include <linux/stat.h>
#endif
#define renameat2(...) syscall(SYS_renameat2, __VA_ARGS__)
#define statx(...) syscall(SYS_statx, __VA_ARGS__)
#endif

#define ZFS_MAGIC 0x2fc12fc1

bool disk_rename_new(int folder, const char *from, int to_folder, const char *to)
{
    /* NFS and most of FUSE lack the flag. */
    return renameat2(folder, from, to_folder, to, RENAME_NOREPLACE) == 0 ||
           (errno == EINVAL && disk_rename_by_link(folder, from, to_folder, to));
}

bool disk_exchange(int folder_a, const char *a, int folder_b, const char *b)
{
    return renameat2(folder_a, a, folder_b, b, RENAME_EXCHANGE) == 0;
}

static unsigned volume_type(int fd)
{
    struct statfs volume;
    return fstatfs(fd, &volume) == 0 ? (unsigned)volume.f_type : 0;
}

static bool is_native(unsigned type)
{
    return type == EXT4_SUPER_MAGIC || type == XFS_SUPER_MAGIC || type == BTRFS_SUPER_MAGIC ||
           type == F2FS_SUPER_MAGIC || type == TMPFS_MAGIC || type == OVERLAYFS_SUPER_MAGIC;
}

/* ZFS has reported fresh data as holes, and overlayfs passes on what the layer below it says. */
struct disk_traits disk_traits(int fd)
{
    unsigned type = volume_type(fd);
    bool syncs = is_native(type) || type == ZFS_MAGIC;
    bool true_holes = is_native(type) && type != OVERLAYFS_SUPER_MAGIC;
    return (struct disk_traits){
        .local = syncs || type == MSDOS_SUPER_MAGIC || type == EXFAT_SUPER_MAGIC,
        .true_holes = true_holes,
        .dates_pages = true_holes && type != TMPFS_MAGIC,
        .syncs_volume = syncs,
        .tmpfiles = disk_has_tmpfiles() &&
                    (type == EXT4_SUPER_MAGIC || type == XFS_SUPER_MAGIC || type == TMPFS_MAGIC)};
}

bool disk_sync(int fd)
{
    return fsync(fd) == 0 || errno == EINVAL;
}

bool disk_sync_volume(int fd)
{
    return syncfs(fd) == 0;
}

bool disk_names_are_exact(int folder)
{
    int flags = 0;
    return is_native(volume_type(folder)) &&
           (ioctl(folder, FS_IOC_GETFLAGS, &flags) < 0 || !(flags & FS_CASEFOLD_FL));
}

bool disk_is_mount_point(const char *path)
{
    struct statx status;
    return statx(AT_FDCWD, path, 0, 0, &status) == 0 &&
           (status.stx_attributes & STATX_ATTR_MOUNT_ROOT);
}

/* Linux has no such files. */
void disk_forbid_downloads(void)
{
}

int disk_open_for_search(const char *path)
{
    return open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

int disk_open_for_search_at(int folder, const char *name)
{
    return openat(folder, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

static uint64_t nanoseconds(struct statx_timestamp time)
{
    return (uint64_t)time.tv_sec * 1000000000 + time.tv_nsec;
}

bool disk_version(int fd, const char *name, struct disk_version *out)
{
    struct statx status = {0};
    int result = statx(fd, name, AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW,
                       STATX_SIZE | STATX_MTIME | STATX_INO | STATX_BTIME, &status);
    *out = (struct disk_version){status.stx_size, nanoseconds(status.stx_mtime), status.stx_ino,
                                 status.stx_mask & STATX_BTIME ? nanoseconds(status.stx_btime) : 0};
    return result == 0;
}
