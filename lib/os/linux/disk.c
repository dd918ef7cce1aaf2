#include "lib/os/disk.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <linux/limits.h>
#include <linux/magic.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "lib/base/acl.h"
#include "lib/base/cursor.h"

#define ZFS_MAGIC 0x2fc12fc1
#define USER_XATTR "user."
#define ACCESS_ACL "system.posix_acl_access"
#define DEFAULT_ACL "system.posix_acl_default"
/* Far longer than the kernel leaves a page dirty, which is 30 s by default. */
#define QUIET_SECONDS 3600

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
        .tmpfiles = type == EXT4_SUPER_MAGIC || type == XFS_SUPER_MAGIC || type == TMPFS_MAGIC};
}

int disk_open_tmpfile(int folder, mode_t mode)
{
    return openat(folder, ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, mode);
}

/* Before Linux 6.10 the direct way needs a capability, and says ENOENT without it. */
bool disk_link_tmpfile(int fd, int folder, const char *name)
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

bool disk_sync(int fd)
{
    return fsync(fd) == 0 || errno == EINVAL;
}

bool disk_sync_volume(int fd)
{
    return syncfs(fd) == 0;
}

void disk_write_behind(int fd)
{
    sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WRITE);
}

void disk_drop_cache(int fd, uint64_t end)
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

/* A read lease is refused while the file is open for writing, which a mapping keeps it. Only the
 * file's owner may ask. NFS and SMB also refuse one that their server has not delegated. */
enum disk_writers disk_writers(int fd, struct disk_traits traits, struct timespec changed)
{
    if (traits.dates_pages && changed.tv_sec < time(NULL) - QUIET_SECONDS)
        return DISK_NO_WRITER;
    /* A writer that opens the file between the two calls has the kernel send us this signal. */
    static atomic_bool ignoring;
    if (!ignoring)
        ignoring = signal(SIGIO, SIG_IGN) != SIG_ERR;
    if (fcntl(fd, F_SETLEASE, F_RDLCK) < 0)
        return errno == EAGAIN && traits.local ? DISK_WRITER : DISK_MAYBE_WRITER;
    fcntl(fd, F_SETLEASE, F_UNLCK);
    return DISK_NO_WRITER;
}

uint64_t disk_extent(int fd, uint64_t offset, uint64_t size, bool *hole)
{
    *hole = false;
    if (!disk_traits(fd).true_holes)
        return size;
    off_t data = lseek(fd, (off_t)offset, SEEK_DATA);
    *hole = data > (off_t)offset || (data < 0 && errno == ENXIO);
    off_t end = *hole ? data : lseek(fd, (off_t)offset, SEEK_HOLE);
    return end > (off_t)offset && (uint64_t)end < size ? (uint64_t)end : size;
}

static bool is_users(const char *name)
{
    return strncmp(name, USER_XATTR, strlen(USER_XATTR)) == 0;
}

/* If an ACL is known to be there and cannot be read, only the owner keeps access. */
static void read_acl(int fd, bool listed, char value[XATTR_SIZE_MAX], struct disk_xattrs *out)
{
    ssize_t length = fgetxattr(fd, ACCESS_ACL, value, XATTR_SIZE_MAX);
    if (length <= 0 && (!listed || errno == ENODATA))
        return;
    out->mode = acl_narrow_mode(out->mode, value, length < 0 ? 0 : (size_t)length);
    out->has_acl = true;
}

/* Not inlined: entering it touches every page of its 128 KiB of stack. */
__attribute__((noinline)) static bool read_xattrs(int fd, size_t limit, struct disk_xattrs *out)
{
    char names[XATTR_LIST_MAX], value[XATTR_SIZE_MAX];
    ssize_t size = flistxattr(fd, names, sizeof names);
    int failure = size < 0 ? errno : 0;
    if (size < 0)
        read_acl(fd, false, value, out);
    for (ssize_t at = 0; at < size && out->values.size <= limit;
         at += (ssize_t)strlen(names + at) + 1) {
        const char *name = names + at;
        if (strcmp(name, ACCESS_ACL) == 0)
            read_acl(fd, true, value, out);
        out->has_acl = out->has_acl || strcmp(name, DEFAULT_ACL) == 0;
        if (!is_users(name))
            continue;
        ssize_t length = fgetxattr(fd, name, value, sizeof value);
        if (length < 0) {
            failure = errno == ENODATA ? failure : errno;
            continue;
        }
        buffer_add(&out->values, name, strlen(name) + 1);
        buffer_add_varint(&out->values, (uint64_t)length);
        buffer_add(&out->values, value, (size_t)length);
    }
    errno = failure == ENOSYS ? ENOTSUP : failure;
    return !failure;
}

/* Asking for the size first spares the kernel a large allocation for each file with none. */
bool disk_read_xattrs(int fd, size_t limit, struct disk_xattrs *out)
{
    ssize_t size = flistxattr(fd, NULL, 0);
    return !size || ((size > 0 || errno != ENOTSUP) && read_xattrs(fd, limit, out));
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

bool disk_remove_xattrs(int fd)
{
    char names[XATTR_LIST_MAX];
    ssize_t size = flistxattr(fd, names, sizeof names);
    bool ok = size >= 0 || errno == ENOTSUP;
    for (ssize_t at = 0; at < size; at += (ssize_t)strlen(names + at) + 1)
        ok = (!is_users(names + at) || fremovexattr(fd, names + at) == 0) && ok;
    return ok;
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

uint64_t disk_birth(int fd)
{
    struct disk_version version;
    disk_version(fd, "", &version);
    return (version.birth_ns ? version.birth_ns : version.inode) & INT64_MAX;
}
