#include "lib/os/fd.h"

#include <fcntl.h>
#include <unistd.h>

bool fd_sync_data(int fd)
{
    return fdatasync(fd) == 0;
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
