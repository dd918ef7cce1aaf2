#include "lib/os/disk.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

bool disk_is_unsupported(int number)
{
#if ENOTSUP != EOPNOTSUPP
    if (number == EOPNOTSUPP)
        return true;
#endif
    return number == ENOTSUP;
}

/* A link is as safe as the rename, where there are links. */
bool disk_rename_by_link(int folder, const char *from, int to_folder, const char *to)
{
    if (linkat(folder, from, to_folder, to, 0) == 0)
        return unlinkat(folder, from, 0) == 0;
    if (fstatat(to_folder, to, &(struct stat){0}, AT_SYMLINK_NOFOLLOW) == 0)
        errno = EEXIST;
    return errno == ENOENT && renameat(folder, from, to_folder, to) == 0;
}

uint64_t disk_birth(int fd)
{
    struct disk_version version;
    disk_version(fd, "", &version);
    return (version.birth_ns ? version.birth_ns : version.inode) & INT64_MAX;
}
