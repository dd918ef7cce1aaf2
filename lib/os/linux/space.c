#include "lib/os/space.h"

#include <linux/magic.h>
#include <sys/vfs.h>
#include <unistd.h>

bool space_left(int fd, struct space_left *out)
{
    struct statfs volume;
    if (fstatfs(fd, &volume) < 0 || !volume.f_blocks || volume.f_bavail > volume.f_bfree)
        return false;
    unsigned type = (unsigned)volume.f_type;
    uint64_t block = (uint64_t)volume.f_frsize;
    /* Only ext4 keeps blocks back for root. */
    uint64_t beyond =
        type == EXT4_SUPER_MAGIC && geteuid() == 0 ? volume.f_bfree - volume.f_bavail : 0;
    *out = (struct space_left){.bytes = (volume.f_bavail + beyond) * block,
                               .beyond = beyond * block,
                               .clones = type == XFS_SUPER_MAGIC};
    return type == EXT4_SUPER_MAGIC || type == XFS_SUPER_MAGIC || type == TMPFS_MAGIC ||
           type == MSDOS_SUPER_MAGIC || type == EXFAT_SUPER_MAGIC;
}
