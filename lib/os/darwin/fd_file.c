#include "lib/os/fd.h"

#include <fcntl.h>

#include "lib/base/file.h"

/* The kernel had these long before the SDK did. */
#ifndef F_OFD_SETLK
#define F_OFD_SETLK 90
#define F_OFD_GETLK 92
#endif

/* Nothing cheaper empties the drive's cache. */
bool fd_sync_data(int fd)
{
    return file_sync(fd);
}

bool fd_lock(int fd)
{
    return fcntl(fd, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK}) == 0;
}

bool fd_is_locked(int fd)
{
    struct flock lock = {.l_type = F_WRLCK};
    return fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}
