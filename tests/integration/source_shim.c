/* Preloaded into a node to imitate file systems that misreport the files under $SOURCE_DISK.
 * A variable turns each fault on.
 *
 *   SOURCE_FALSE_HOLES=1  every file is said to be one hole, with one block
 *   SOURCE_SIZE=N         every file is said to have N bytes, in no block
 *   SOURCE_NO_LIST=1      extended attributes cannot be listed
 */
#undef _FILE_OFFSET_BITS
#undef _FORTIFY_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))
#define ZFS_MAGIC 0x2fc12fc1
#define FUSE_MAGIC 0x65735546

/* The variable's value, if `fd` is on the disk. */
static const char *setting(const char *variable, int fd)
{
    const char *disk = getenv("SOURCE_DISK");
    char link[32], path[PATH_MAX] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    if (!disk || readlink(link, path, sizeof path - 1) < 0)
        return NULL;
    return strncmp(path, disk, strlen(disk)) == 0 ? getenv(variable) : NULL;
}

static int misreport(int result, int fd, struct stat64 *status)
{
    if (result < 0 || !S_ISREG(status->st_mode))
        return result;
    const char *size = setting("SOURCE_SIZE", fd);
    if (size)
        status->st_size = atoi(size);
    if (size || setting("SOURCE_FALSE_HOLES", fd))
        status->st_blocks = !size;
    return result;
}

int fstat64(int fd, struct stat64 *status)
{
    return misreport(REAL(fstat64)(fd, status), fd, status);
}

int fstatat64(int folder, const char *name, struct stat64 *status, int flags)
{
    return misreport(REAL(fstatat64)(folder, name, status, flags), folder, status);
}

int fstatfs64(int fd, struct statfs64 *status)
{
    int result = REAL(fstatfs64)(fd, status);
    if (setting("SOURCE_DISK", fd))
        status->f_type = getenv("SOURCE_SIZE") ? FUSE_MAGIC : ZFS_MAGIC;
    return result;
}

off64_t lseek64(int fd, off64_t offset, int whence)
{
    if (whence != SEEK_DATA || !setting("SOURCE_FALSE_HOLES", fd))
        return REAL(lseek64)(fd, offset, whence);
    errno = ENXIO;
    return -1;
}

ssize_t flistxattr(int fd, char *names, size_t size)
{
    if (!setting("SOURCE_NO_LIST", fd))
        return REAL(flistxattr)(fd, names, size);
    errno = EIO;
    return -1;
}
