#include "lib/os/disk_cache.h"

#include <errno.h>
#include <fcntl.h>

/* Unlike a sync, this costs nothing for a file with no dirty page. */
bool disk_cache_forget(int fd)
{
    if (sync_file_range(fd, 0, 0,
                        SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE |
                            SYNC_FILE_RANGE_WAIT_AFTER) < 0 &&
        errno != ENOSYS)
        return false;
    errno = posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
    return !errno;
}

bool disk_cache_bypass(int fd, bool on)
{
    int flags = fcntl(fd, F_GETFL);
    return flags >= 0 && fcntl(fd, F_SETFL, on ? flags | O_DIRECT : flags & ~O_DIRECT) == 0;
}
