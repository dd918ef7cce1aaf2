/* The parts of disk.h that Linux has faster ways for than POSIX. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/os/disk.h"

/* Far longer than the kernel leaves a page dirty, which is 30 s by default. */
#define QUIET_SECONDS 3600

bool disk_has_tmpfiles(void)
{
    return true;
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

int disk_make_folder(int folder, const char *name, mode_t mode)
{
    return mkdirat(folder, name, mode);
}

/* syncfs writes it out, and reports its errors. */
bool disk_write_out(int fd)
{
    (void)fd;
    return true;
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

void disk_widen_pipe(int fd)
{
    fcntl(fd, F_SETPIPE_SZ, 1 << 20);
}
