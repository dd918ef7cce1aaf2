#include "lib/os/space.h"

#include <string.h>
#include <sys/mount.h>

bool space_left(int fd, struct space_left *out)
{
    struct statfs volume;
    if (fstatfs(fd, &volume) < 0 || !volume.f_blocks || volume.f_bavail > volume.f_blocks)
        return false;
    const char *type = volume.f_fstypename;
    /* On the startup disk, macOS drops caches and snapshots when it needs their space. */
    bool purges = strcmp(volume.f_mntonname, "/") == 0 ||
                  strcmp(volume.f_mntonname, "/System/Volumes/Data") == 0;
    uint64_t blocks = purges ? volume.f_blocks : volume.f_bavail;
    *out = (struct space_left){.bytes = blocks * volume.f_bsize,
                               .beyond = (blocks - volume.f_bavail) * volume.f_bsize,
                               .clones = strcmp(type, "apfs") == 0};
    return out->clones || strcmp(type, "hfs") == 0 || strcmp(type, "msdos") == 0 ||
           strcmp(type, "exfat") == 0;
}
