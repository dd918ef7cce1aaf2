#include "lib/os/disk_cache.h"

#include <errno.h>
#include <fcntl.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/stat.h>

#define WINDOW ((off_t)1 << 30)

/* F_NOCACHE alone would still be served from pages that are cached already. */
bool disk_cache_forget(int fd)
{
    struct stat status;
    if (fstat(fd, &status) < 0)
        return false;
    for (off_t at = 0; at < status.st_size; at += WINDOW) {
        size_t size = (size_t)(status.st_size - at < WINDOW ? status.st_size - at : WINDOW);
        void *pages = mmap(NULL, size, PROT_READ, MAP_SHARED, fd, at);
        if (pages == MAP_FAILED)
            return false;
        int number = msync(pages, size, MS_SYNC | MS_INVALIDATE) == 0 ? 0 : errno;
        munmap(pages, size);
        errno = number;
        if (number)
            return false;
    }
    return true;
}

bool disk_cache_bypass(int fd, bool on)
{
    return fcntl(fd, F_NOCACHE, on) == 0;
}
