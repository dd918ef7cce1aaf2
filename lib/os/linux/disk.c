#include "lib/os/disk.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <linux/limits.h>
#include <linux/magic.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "lib/base/cursor.h"

#define ZFS_MAGIC 0x2fc12fc1
#define USER_XATTR "user."

bool disk_rename_new(int folder, const char *from, const char *to)
{
    if (renameat2(folder, from, folder, to, RENAME_NOREPLACE) == 0)
        return true;
    if (errno != EINVAL)
        return false;
    /* NFS and most of FUSE lack the flag. A link is as safe, where there are links. */
    if (linkat(folder, from, folder, to, 0) == 0)
        return unlinkat(folder, from, 0) == 0;
    if (fstatat(folder, to, &(struct stat){0}, AT_SYMLINK_NOFOLLOW) == 0)
        errno = EEXIST;
    return errno == ENOENT && renameat(folder, from, folder, to) == 0;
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

bool disk_can_make_nameless(int fd)
{
    unsigned type = volume_type(fd);
    return type == EXT4_SUPER_MAGIC || type == XFS_SUPER_MAGIC || type == TMPFS_MAGIC;
}

int disk_make_nameless(int folder, mode_t mode)
{
    return openat(folder, ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, mode);
}

/* Before Linux 6.10 the direct way needs a capability, and says ENOENT without it. */
bool disk_give_name(int fd, int folder, const char *name)
{
    static atomic_bool through_proc;
    if (!through_proc && linkat(fd, "", folder, name, AT_EMPTY_PATH) == 0)
        return true;
    if (!through_proc && errno != ENOENT)
        return false;
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    if (linkat(AT_FDCWD, path, folder, name, AT_SYMLINK_FOLLOW) < 0)
        return false;
    if (!through_proc)
        through_proc = true;
    return true;
}

bool disk_can_sync_volume(int fd)
{
    unsigned type = volume_type(fd);
    return is_native(type) || type == ZFS_MAGIC;
}

bool disk_sync_volume(int fd)
{
    return syncfs(fd) == 0;
}

void disk_write_behind(int fd)
{
    sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WRITE);
}

void disk_forget(int fd, uint64_t end)
{
    if (end)
        posix_fadvise(fd, 0, (off_t)end, POSIX_FADV_DONTNEED);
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

uint64_t disk_extent(int fd, uint64_t offset, uint64_t size, bool *hole)
{
    off_t data = lseek(fd, (off_t)offset, SEEK_DATA);
    *hole = data > (off_t)offset || (data < 0 && errno == ENXIO);
    off_t end = *hole ? data : lseek(fd, (off_t)offset, SEEK_HOLE);
    return end > (off_t)offset && (uint64_t)end < size ? (uint64_t)end : size;
}

static bool is_users(const char *name)
{
    return strncmp(name, USER_XATTR, strlen(USER_XATTR)) == 0;
}

/* Not inlined: entering it touches every page of its 128 KiB of stack. */
__attribute__((noinline)) static bool read_xattrs(int fd, size_t limit, struct buffer *out)
{
    char names[XATTR_LIST_MAX];
    ssize_t size = flistxattr(fd, names, sizeof names);
    if (size < 0)
        return false;
    for (const char *name = names; name < names + size; name += strlen(name) + 1) {
        char value[XATTR_SIZE_MAX];
        if (!is_users(name))
            continue;
        ssize_t length = fgetxattr(fd, name, value, sizeof value);
        if (length < 0)
            return false;
        buffer_add(out, name, strlen(name) + 1);
        buffer_add_varint(out, (uint64_t)length);
        buffer_add(out, value, (size_t)length);
        errno = E2BIG;
        if (out->size > limit)
            return false;
    }
    return true;
}

/* Asking for the size first spares the kernel a large allocation for each file with none. */
bool disk_read_xattrs(int fd, size_t limit, struct buffer *out)
{
    ssize_t size = flistxattr(fd, NULL, 0);
    return size > 0 ? read_xattrs(fd, limit, out) : !size || errno == ENOTSUP;
}

bool disk_write_xattrs(int fd, struct blob xattrs)
{
    struct cursor cursor = cursor_over(xattrs.data, xattrs.size);
    while (cursor.left) {
        char name[XATTR_NAME_MAX + 1] = "";
        size_t length = strnlen((const char *)cursor.next, cursor.left);
        cursor_copy(&cursor, name, length < XATTR_NAME_MAX ? length : XATTR_NAME_MAX);
        bool ended = cursor_number(&cursor, 1) == 0;
        uint64_t size = cursor_varint(&cursor);
        const uint8_t *value = cursor_take(&cursor, size);
        errno = EINVAL;
        if (cursor.failed || !ended || !is_users(name) || fsetxattr(fd, name, value, size, 0) < 0)
            return false;
    }
    return true;
}

void disk_widen_pipe(int fd)
{
    fcntl(fd, F_SETPIPE_SZ, 1 << 20);
}

int disk_open_for_search(const char *path)
{
    return open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

int disk_open_for_search_at(int folder, const char *name)
{
    return openat(folder, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

uint64_t disk_birth(int fd)
{
    struct statx status = {0};
    statx(fd, "", AT_EMPTY_PATH, STATX_BTIME | STATX_INO, &status);
    uint64_t born = (uint64_t)status.stx_btime.tv_sec * 1000000000 + status.stx_btime.tv_nsec;
    return (status.stx_mask & STATX_BTIME ? born : status.stx_ino) & INT64_MAX;
}
