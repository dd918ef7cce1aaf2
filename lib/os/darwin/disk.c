#include "lib/os/disk.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <unistd.h>

#include "lib/base/file.h"

static bool is_unsupported(void)
{
    return disk_is_unsupported(errno) || errno == ENOSYS || errno == ENOTTY || errno == EINVAL;
}

bool disk_rename_new(int folder, const char *from, int to_folder, const char *to)
{
    return renameatx_np(folder, from, to_folder, to, RENAME_EXCL) == 0 ||
           (is_unsupported() && disk_rename_by_link(folder, from, to_folder, to));
}

bool disk_exchange(int folder_a, const char *a, int folder_b, const char *b)
{
    return renameatx_np(folder_a, a, folder_b, b, RENAME_SWAP) == 0;
}

/* APFS is closed source, so its holes are not taken on trust. */
struct disk_traits disk_traits(int fd)
{
    struct statfs volume;
    const char *type = fstatfs(fd, &volume) == 0 ? volume.f_fstypename : "";
    bool native = strcmp(type, "apfs") == 0 || strcmp(type, "hfs") == 0;
    return (struct disk_traits){.local = native || strcmp(type, "msdos") == 0 ||
                                         strcmp(type, "exfat") == 0,
                                .syncs_volume = native};
}

bool disk_sync(int fd)
{
    return file_sync(fd) || (is_unsupported() && (fsync(fd) == 0 || is_unsupported()));
}

/* The kernel does not pass on every error of the volume's sync; F_FULLFSYNC is the call that is
 * documented to empty the drive's cache, of other files' data too. */
bool disk_sync_volume(int fd)
{
    errno = fsync_volume_np(fd, SYNC_VOLUME_FULLSYNC | SYNC_VOLUME_WAIT);
    return (!errno || is_unsupported()) && disk_sync(fd);
}

/* Even a case-sensitive volume merges Unicode forms. */
bool disk_names_are_exact(int folder)
{
    (void)folder;
    return false;
}

/* By inode, because a path through a firmlink is not the one that statfs gives. */
bool disk_is_mount_point(const char *path)
{
    struct statfs volume;
    struct stat own, root;
    return statfs(path, &volume) == 0 && stat(path, &own) == 0 &&
           stat(volume.f_mntonname, &root) == 0 && own.st_dev == root.st_dev &&
           own.st_ino == root.st_ino;
}

void disk_forbid_downloads(void)
{
    setiopolicy_np(IOPOL_TYPE_VFS_MATERIALIZE_DATALESS_FILES, IOPOL_SCOPE_PROCESS,
                   IOPOL_MATERIALIZE_DATALESS_FILES_OFF);
}

int disk_open_for_search(const char *path)
{
    return open(path, O_SEARCH | O_CLOEXEC);
}

int disk_open_for_search_at(int folder, const char *name)
{
    return openat(folder, name, O_SEARCH | O_NOFOLLOW | O_CLOEXEC);
}

/* A birth time can be set here, and is, after a file is written; so it tells no versions apart. */
bool disk_version(int fd, const char *name, struct disk_version *out)
{
    struct stat status = {0};
    int result = *name ? fstatat(fd, name, &status, AT_SYMLINK_NOFOLLOW) : fstat(fd, &status);
    struct timespec time = status.st_mtimespec;
    *out = (struct disk_version){(uint64_t)status.st_size,
                                 (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec,
                                 status.st_ino, 0};
    return result == 0;
}
