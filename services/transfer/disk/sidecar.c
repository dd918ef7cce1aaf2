#include "services/transfer/disk/sidecar.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/limits.h"
#include "lib/base/memory.h"
#include "lib/base/xattrs.h"
#include "lib/os/disk.h"
#include "services/transfer/disk/apple_double.h"
#include "services/transfer/disk/path.h"
#include "services/transfer/disk/source.h"

char *sidecar_path(const char *path)
{
    const char *leaf = path_leaf(path);
    return memory_format("%.*s" SIDECAR_PREFIX "%s", (int)(leaf - path), path, leaf);
}

static enum sidecar_state read_file(int fd, const struct stat *status, struct buffer *list)
{
    struct buffer bytes = {0}, ignored = {0};
    struct stat after;
    size_t size = (size_t)status->st_size;
    ssize_t got = file_read_at(fd, buffer_room(&bytes, size + 1), size + 1, 0);
    enum sidecar_state state = SIDECAR_UNREADABLE;
    if (got >= 0 && fstat(fd, &after) == 0) {
        errno = EBUSY;
        if ((size_t)got == size &&
            digest_equal(source_fingerprint(status), source_fingerprint(&after)))
            state = apple_double_decode((struct blob){bytes.data, size}, list ? list : &ignored)
                        ? SIDECAR_FOUND
                        : SIDECAR_FOREIGN;
    }
    buffer_free(&bytes);
    buffer_free(&ignored);
    return state;
}

static enum sidecar_state read_named(int folder, const char *name, const struct access *access,
                                     struct buffer *list)
{
    struct stat status;
    if (fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT || errno == ENAMETOOLONG ? SIDECAR_ABSENT : SIDECAR_UNREADABLE;
    if (!S_ISREG(status.st_mode) || !access_allows(access, folder, name, &status) ||
        status.st_size > LIMIT_MAC_XATTRS + APPLE_DOUBLE_TABLE_MAX)
        return SIDECAR_FOREIGN;
    errno = EDEADLK;
    int fd = disk_flags(&status) & DISK_DATALESS
                 ? -1
                 : openat(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0)
        return SIDECAR_UNREADABLE;
    enum sidecar_state state = read_file(fd, &status, list);
    close(fd);
    return state;
}

enum sidecar_state sidecar_read(int folder, const char *leaf, const struct access *access,
                                struct buffer *list)
{
    if (strcmp(leaf, ".") == 0)
        return SIDECAR_ABSENT;
    char *name = sidecar_path(leaf);
    enum sidecar_state state = read_named(folder, name, access, list);
    int number = errno;
    free(name);
    errno = number;
    return state;
}

bool sidecar_is_attached(int folder, const char *name, const struct access *access)
{
    if (!sidecar_has_prefix(name))
        return false;
    const char *owner = name + strlen(SIDECAR_PREFIX);
    struct stat status;
    return strcmp(owner, "..") != 0 && fstatat(folder, owner, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
           (S_ISREG(status.st_mode) || S_ISDIR(status.st_mode)) &&
           sidecar_read(folder, owner, access, NULL) == SIDECAR_FOUND;
}

/* A Mac keeps a file's attributes on the file, so there a sidecar is older than they are. But it
 * gives every file a creation date of its own, and that one is no disagreement. */
bool sidecar_merge(struct buffer *list, struct blob own)
{
    struct buffer merged = {0};
    bool agree = true;
    struct cursor cursor = cursor_over(list->data, list->size);
    for (struct xattr each; xattrs_next(&cursor, &each);) {
        struct blob value = xattrs_find(own, each.name);
        bool differs = value.data && strcmp(each.name, XATTRS_CREATED) != 0 &&
                       !xattrs_equal(value, each.value);
        if (!differs || !disk_is_mac())
            xattrs_add(&merged, each.name, each.value);
        agree = agree && !differs;
    }
    cursor = cursor_over(own.data, own.size);
    for (struct xattr each; xattrs_next(&cursor, &each);) {
        if (!xattrs_find(xattrs_of(&merged), each.name).data)
            xattrs_add(&merged, each.name, each.value);
    }
    buffer_free(list);
    *list = merged;
    return agree;
}
