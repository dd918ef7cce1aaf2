#include "lib/node/sources_digest.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/os/stat.h"

#define DEPTH_MAX 32
#define ENTRIES_MAX 200000

struct walk {
    struct digest sum;
    size_t entries;
};

static void add(struct walk *walk, int folder, const char *name, unsigned depth)
{
    struct stat status;
    if (++walk->entries > ENTRIES_MAX || fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return;
    if (S_ISREG(status.st_mode))
        digest_add_chunk(&walk->sum, (uint64_t)stat_modified(&status).tv_sec,
                         (uint64_t)status.st_size, digest_of(name, strlen(name)));
    if (!S_ISDIR(status.st_mode) || depth == DEPTH_MAX)
        return;
    int fd = openat(folder, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *listing = fd < 0 ? NULL : fdopendir(fd);
    for (struct dirent *entry;
         listing && walk->entries < ENTRIES_MAX && (entry = readdir(listing));) {
        if (*entry->d_name != '.')
            add(walk, fd, entry->d_name, depth + 1);
    }
    if (listing)
        closedir(listing);
    else if (fd >= 0)
        close(fd);
}

struct digest sources_digest(struct strings paths)
{
    struct walk walk = {0};
    for (size_t i = 0; i < paths.count; i++)
        add(&walk, AT_FDCWD, paths.items[i], 0);
    walk.sum.low |= 1;
    return walk.sum;
}
