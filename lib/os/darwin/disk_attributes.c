/* The parts of disk.h that deal with extended attributes, ACLs and flags. The tests also build this
 * file on Linux, over a model of these calls. */
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#ifdef __APPLE__
#include <sys/acl.h>
#include <sys/attr.h>
#include <sys/xattr.h>
#endif

#include "lib/base/memory.h"
#include "lib/base/xattrs.h"
#include "lib/os/disk.h"

#define NAME_LENGTH_MAX 127
#define CREATED_SIZE 12

bool disk_is_mac(void)
{
    return true;
}

unsigned disk_flags(const struct stat *status)
{
    return (status->st_flags & SF_DATALESS ? DISK_DATALESS : 0) |
           (status->st_flags & (UF_IMMUTABLE | SF_IMMUTABLE) ? DISK_LOCKED : 0) |
           (status->st_flags & UF_COMPRESSED ? DISK_COMPRESSED : 0);
}

/* The system keeps these for itself: they mean nothing on another machine, and most cannot be set.
 * The creation date is no attribute here. */
static bool is_carried(const char *name)
{
    static const char *const own[] = {"com.apple.provenance",        "com.apple.macl",
                                      "com.apple.decmpfs",           "com.apple.rootless",
                                      "com.apple.system.",           "com.apple.fileprovider.",
                                      "com.apple.metadata:kMDLabel_"};
    for (size_t i = 0; i < COUNT_OF(own); i++) {
        if (strncmp(name, own[i], strlen(own[i])) == 0)
            return false;
    }
    return strcmp(name, xattrs_bare_name(XATTRS_CREATED)) != 0;
}

static bool list_names(int fd, struct buffer *names)
{
    ssize_t size = flistxattr(fd, NULL, 0, 0);
    if (size > 0)
        size = flistxattr(fd, (char *)buffer_room(names, (size_t)size), (size_t)size, 0);
    names->size = size < 0 ? 0 : (size_t)size;
    return size >= 0 || disk_is_unsupported(errno);
}

/* An entry that allows only adds to the mode. One that denies may be about anybody, so only the
 * owner keeps access; but "everyone deny delete", which a home's folders have, withholds nothing
 * that a mode gives. */
static void read_acl(int fd, struct disk_xattrs *out)
{
    acl_t acl = acl_get_fd_np(fd, ACL_TYPE_EXTENDED);
    if (!acl)
        return;
    acl_entry_t entry;
    for (int which = ACL_FIRST_ENTRY; acl_get_entry(acl, which, &entry) == 0;
         which = ACL_NEXT_ENTRY) {
        acl_tag_t tag;
        acl_permset_mask_t rights;
        bool allows = acl_get_tag_type(entry, &tag) == 0 && tag == ACL_EXTENDED_ALLOW;
        bool withholds = !allows && (acl_get_permset_mask_np(entry, &rights) < 0 ||
                                     (rights & ~(acl_permset_mask_t)ACL_DELETE));
        out->has_acl = out->has_acl || allows || withholds;
        if (withholds)
            out->mode &= 07700;
    }
    acl_free(acl);
}

static void read_created(int fd, struct buffer *values)
{
    struct stat status;
    /* A volume that keeps no such date gives 0 or -1. */
    if (fstat(fd, &status) < 0 || !status.st_birthtimespec.tv_sec ||
        status.st_birthtimespec.tv_sec == -1)
        return;
    uint8_t bytes[CREATED_SIZE];
    for (int i = 0; i < 8; i++)
        bytes[i] = (uint8_t)((uint64_t)status.st_birthtimespec.tv_sec >> (56 - 8 * i));
    for (int i = 0; i < 4; i++)
        bytes[8 + i] = (uint8_t)(status.st_birthtimespec.tv_nsec >> (24 - 8 * i));
    xattrs_add(values, XATTRS_CREATED, (struct blob){bytes, sizeof bytes});
}

static bool read_value(int fd, const char *name, size_t limit, struct disk_xattrs *out)
{
    ssize_t size = fgetxattr(fd, name, NULL, 0, 0, 0);
    if (size < 0)
        return errno == ENOATTR;
    char full[sizeof XATTRS_PREFIX + NAME_LENGTH_MAX];
    snprintf(full, sizeof full, XATTRS_PREFIX "%s", name);
    out->over_limit = out->values.size + (size_t)size > limit;
    if (out->over_limit)
        return true;
    /* A resource fork is cut to fit without an error, so one that has grown needs a spare byte. */
    struct buffer value = {0};
    ssize_t got =
        fgetxattr(fd, name, buffer_room(&value, (size_t)size + 1), (size_t)size + 1, 0, 0);
    if (got == size)
        xattrs_add(&out->values, full, (struct blob){value.data, (size_t)size});
    else if (got >= 0)
        errno = ERANGE;
    buffer_free(&value);
    return got == size;
}

/* Every file has a creation date. */
bool disk_may_have_xattrs(const char *path)
{
    (void)path;
    return true;
}

bool disk_read_xattrs(int fd, size_t limit, struct disk_xattrs *out)
{
    struct buffer names = {0};
    read_acl(fd, out);
    read_created(fd, &out->values);
    int failure = list_names(fd, &names) ? 0 : errno;
    for (size_t at = 0; at < names.size && !out->over_limit;) {
        const char *name = (const char *)names.data + at;
        if (is_carried(name) && !read_value(fd, name, limit, out))
            failure = errno;
        at += strlen(name) + 1;
    }
    buffer_free(&names);
    out->over_limit = out->over_limit || out->values.size > limit;
    errno = failure;
    return !failure;
}

/* One that is refused does not keep the rest back, since quarantine may be among those. */
bool disk_write_xattrs(int fd, struct blob xattrs)
{
    struct cursor cursor = cursor_over(xattrs.data, xattrs.size);
    int failure = 0;
    for (struct xattr each; xattrs_next(&cursor, &each);) {
        const char *name = xattrs_bare_name(each.name);
        /* Writing a resource fork does not shorten the one that is there. */
        if (strcmp(each.name, XATTRS_FORK) == 0)
            fremovexattr(fd, name, 0);
        if (!name)
            failure = EINVAL;
        else if (is_carried(name) &&
                 fsetxattr(fd, name, each.value.data, each.value.size, 0, 0) < 0)
            failure = errno;
    }
    errno = cursor.failed ? EINVAL : failure;
    return !errno;
}

bool disk_write_created(int fd, struct blob xattrs)
{
    struct blob value = xattrs_find(xattrs, XATTRS_CREATED);
    if (!value.data)
        return true;
    struct cursor cursor = cursor_over(value.data, value.size);
    struct timespec created = {.tv_sec = (time_t)cursor_number(&cursor, 8)};
    created.tv_nsec = (long)cursor_number(&cursor, 4);
    struct attrlist which = {.bitmapcount = ATTR_BIT_MAP_COUNT, .commonattr = ATTR_CMN_CRTIME};
    errno = EINVAL;
    return value.size == CREATED_SIZE && created.tv_nsec < 1000000000 &&
           fsetattrlist(fd, &which, &created, sizeof created, 0) == 0;
}

bool disk_remove_xattrs(int fd)
{
    struct buffer names = {0};
    bool ok = list_names(fd, &names);
    for (size_t at = 0; at < names.size;) {
        const char *name = (const char *)names.data + at;
        ok = (!is_carried(name) || fremovexattr(fd, name, 0) == 0) && ok;
        at += strlen(name) + 1;
    }
    buffer_free(&names);
    return ok;
}
