/* The parts of disk.h that deal with extended attributes, ACLs and flags. */
#include <errno.h>
#include <linux/limits.h>
#include <string.h>
#include <sys/xattr.h>

#include "lib/base/acl.h"
#include "lib/base/xattrs.h"
#include "lib/os/disk.h"

#define ACCESS_ACL "system.posix_acl_access"
#define DEFAULT_ACL "system.posix_acl_default"

bool disk_is_mac(void)
{
    return false;
}

unsigned disk_flags(const struct stat *status)
{
    (void)status;
    return 0;
}

/* If an ACL is known to be there and cannot be read, only the owner keeps access. */
static void read_acl(int fd, bool listed, char value[XATTR_SIZE_MAX], struct disk_xattrs *out)
{
    ssize_t length = fgetxattr(fd, ACCESS_ACL, value, XATTR_SIZE_MAX);
    if (length <= 0 && (!listed || errno == ENODATA))
        return;
    out->mode = acl_narrow_mode(out->mode, value, length < 0 ? 0 : (size_t)length);
    out->has_acl = true;
}

/* Not inlined: entering it touches every page of its 128 KiB of stack. */
__attribute__((noinline)) static bool read_xattrs(int fd, size_t limit, struct disk_xattrs *out)
{
    char names[XATTR_LIST_MAX], value[XATTR_SIZE_MAX];
    ssize_t size = flistxattr(fd, names, sizeof names);
    int failure = size < 0 ? errno : 0;
    if (size < 0)
        read_acl(fd, false, value, out);
    for (ssize_t at = 0; at < size && out->values.size <= limit;
         at += (ssize_t)strlen(names + at) + 1) {
        const char *name = names + at;
        if (strcmp(name, ACCESS_ACL) == 0)
            read_acl(fd, true, value, out);
        out->has_acl = out->has_acl || strcmp(name, DEFAULT_ACL) == 0;
        if (!xattrs_bare_name(name))
            continue;
        ssize_t length = fgetxattr(fd, name, value, sizeof value);
        if (length < 0) {
            failure = errno == ENODATA ? failure : errno;
            continue;
        }
        xattrs_add(&out->values, name, (struct blob){(uint8_t *)value, (size_t)length});
    }
    out->over_limit = out->values.size > limit;
    errno = failure == ENOSYS ? ENOTSUP : failure;
    return !failure;
}

/* Asking for the size first spares the kernel a large allocation for each file with none. */
bool disk_may_have_xattrs(const char *path)
{
    return llistxattr(path, NULL, 0) != 0;
}

bool disk_read_xattrs(int fd, size_t limit, struct disk_xattrs *out)
{
    ssize_t size = flistxattr(fd, NULL, 0);
    return !size || ((size > 0 || errno != ENOTSUP) && read_xattrs(fd, limit, out));
}

bool disk_write_xattrs(int fd, struct blob xattrs)
{
    struct cursor cursor = cursor_over(xattrs.data, xattrs.size);
    for (struct xattr each; xattrs_next(&cursor, &each);) {
        errno = EINVAL;
        if (!xattrs_bare_name(each.name) ||
            fsetxattr(fd, each.name, each.value.data, each.value.size, 0) < 0)
            return false;
    }
    return !cursor.failed;
}

/* It cannot be set here, so it stays the attribute that disk_write_xattrs has made of it. */
bool disk_write_created(int fd, struct blob xattrs)
{
    (void)fd, (void)xattrs;
    return true;
}

bool disk_remove_xattrs(int fd)
{
    char names[XATTR_LIST_MAX];
    ssize_t size = flistxattr(fd, names, sizeof names);
    bool ok = size >= 0 || errno == ENOTSUP;
    for (ssize_t at = 0; at < size; at += (ssize_t)strlen(names + at) + 1)
        ok = (!xattrs_bare_name(names + at) || fremovexattr(fd, names + at) == 0) && ok;
    return ok;
}
