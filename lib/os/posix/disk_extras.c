/* The parts of disk.h that Linux has faster ways for. POSIX has no file without a name, no way to
 * find a file's writers or trust its holes, and no hints that Darwin takes. */
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "lib/os/disk.h"

bool disk_has_tmpfiles(void)
{
    return false;
}

int disk_open_tmpfile(int folder, mode_t mode)
{
    (void)folder, (void)mode;
    errno = ENOTSUP;
    return -1;
}

bool disk_link_tmpfile(int fd, int folder, const char *name)
{
    (void)fd, (void)folder, (void)name;
    errno = ENOTSUP;
    return false;
}

int disk_make_folder(int folder, const char *name, mode_t mode)
{
    if (mkdirat(folder, name, mode & 0777) < 0)
        return -1;
    int fd =
        mode & S_ISVTX ? openat(folder, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC) : -1;
    struct stat status;
    if (fd >= 0 && fstat(fd, &status) == 0)
        fchmod(fd, (status.st_mode & 07777) | S_ISVTX);
    if (fd >= 0)
        close(fd);
    return 0;
}

/* On Darwin this hands the data to the drive, and does not wait for the drive's cache. */
bool disk_write_out(int fd)
{
    return fsync(fd) == 0;
}

void disk_write_behind(int fd)
{
    (void)fd;
}

void disk_drop_cache(int fd, uint64_t end)
{
    (void)fd, (void)end;
}

enum disk_writers disk_writers(int fd, struct disk_traits traits, struct timespec changed)
{
    (void)fd, (void)traits, (void)changed;
    return DISK_MAYBE_WRITER;
}

uint64_t disk_extent(int fd, uint64_t offset, uint64_t size, bool *hole)
{
    (void)fd, (void)offset;
    *hole = false;
    return size;
}

void disk_widen_pipe(int fd)
{
    (void)fd;
}
