#include "lib/os/storage.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <linux/btrfs.h>
#include <linux/fs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/uio.h>
#include <unistd.h>

#include "lib/base/text.h"

/* The kernel reads no more for one call than the drive's read-ahead, which is 128 KiB by default.
 */
#define FETCH_STEP ((size_t)128 << 10)

static bool has_flag(const char *device, const char *name)
{
    char path[PATH_MAX + 32], flag = 0;
    snprintf(path, sizeof path, "%s/%s", device, name);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    bool set = read(fd, &flag, 1) == 1 && flag == '1';
    close(fd);
    return set;
}

/* A partition's drive is the folder above it. A virtual machine's drive says that it spins,
 * whatever holds it; a card in a USB reader is removable. */
static bool is_sequential(const char *link)
{
    char device[PATH_MAX];
    if (!realpath(link, device) || strstr(device, "/virtio") || strstr(device, "/vbd-"))
        return false;
    return strstr(device, "/mmcblk") || has_flag(device, "queue/rotational") ||
           has_flag(device, "../queue/rotational") || has_flag(device, "removable") ||
           has_flag(device, "../removable");
}

/* The files of Btrfs have a device number that is no drive's. */
static bool is_on_sequential_btrfs(int fd)
{
    struct btrfs_ioctl_fs_info_args volume = {0};
    char id[2 * BTRFS_FSID_SIZE + 1], pattern[96];
    if (ioctl(fd, BTRFS_IOC_FS_INFO, &volume) < 0)
        return false;
    text_hex(id, volume.fsid, BTRFS_FSID_SIZE);
    snprintf(pattern, sizeof pattern, "/sys/fs/btrfs/%.8s-%.4s-%.4s-%.4s-%.12s/devices/*", id,
             id + 8, id + 12, id + 16, id + 20);
    glob_t devices = {0};
    bool found = glob(pattern, 0, NULL, &devices) == 0, sequential = false;
    for (size_t i = 0; found && i < devices.gl_pathc; i++)
        sequential = sequential || is_sequential(devices.gl_pathv[i]);
    globfree(&devices);
    return sequential;
}

bool storage_is_sequential(int fd)
{
    struct stat status;
    char link[64];
    if (fstat(fd, &status) < 0)
        return false;
    snprintf(link, sizeof link, "/sys/dev/block/%u:%u", major(status.st_dev), minor(status.st_dev));
    return major(status.st_dev) ? is_sequential(link) : is_on_sequential_btrfs(fd);
}

/* mincore says that all of another user's file is cached, unless we may write it. A read that will
 * not wait tells of one page; it also starts to read there, which spoils a second look. */
bool storage_is_cached(int fd, uint64_t offset, size_t size)
{
    struct stat status;
    if (!storage_is_resident(fd, offset, size))
        return false;
    if (!geteuid() || fstat(fd, &status) < 0 || status.st_uid == geteuid())
        return true;
    uint8_t byte;
    uint64_t middle = offset + size / 2;
    return syscall(SYS_preadv2, fd, &(struct iovec){&byte, 1}, 1, (unsigned long)middle,
                   (unsigned long)(middle >> 32), RWF_NOWAIT) >= 0 ||
           errno != EAGAIN;
}

void storage_fetch(int fd, uint64_t offset, size_t size)
{
    for (size_t at = 0; at < size; at += FETCH_STEP)
        posix_fadvise(fd, (off_t)(offset + at),
                      (off_t)(size - at < FETCH_STEP ? size - at : FETCH_STEP),
                      POSIX_FADV_WILLNEED);
}

void storage_forget(int fd, uint64_t offset, size_t size)
{
    if (size)
        posix_fadvise(fd, (off_t)offset, (off_t)size, POSIX_FADV_DONTNEED);
}

bool storage_clone(int from, uint64_t from_offset, int to, uint64_t to_offset, size_t size)
{
    struct file_clone_range range = {from, from_offset, size, to_offset};
    return size && ioctl(to, FICLONERANGE, &range) == 0;
}
