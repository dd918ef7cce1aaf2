/* Makes a transfer service that acts as a Mac's, on Linux: Darwin's own disk_attributes.c, over a
 * model of the calls that it makes. mk/mac-standin.mk links it, and mac.py is the tests' side.
 *
 * A file's attributes are the files of $MAC_ATTRIBUTES/ID/, where ID is its real attribute
 * user.standin. There ".created" is its creation date in nanoseconds, and ".deny" the rights that
 * its ACL denies. The setuid bit stands for SF_DATALESS, and the setgid bit for UF_IMMUTABLE. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "lib/os/disk.h"
#include "lib/os/random.h"

#define ENOATTR ENODATA
#define FORK "com.apple.ResourceFork"

static int fail(int number)
{
    errno = number;
    return -1;
}

/* False if the file has no attributes yet, unless `make`. */
static bool locate(int fd, const char *name, bool make, char path[PATH_MAX])
{
    char id[17] = "";
    if (fgetxattr(fd, "user.standin", id, sizeof id - 1) < 0) {
        random_hex(id, sizeof id);
        if (!make || fsetxattr(fd, "user.standin", id, sizeof id - 1, 0) < 0)
            return false;
    }
    int length = snprintf(path, PATH_MAX, "%s/%s/", getenv("MAC_ATTRIBUTES"), id);
    if (make)
        mkdir(path, 0700);
    snprintf(path + length, PATH_MAX - (size_t)length, "%s", name);
    return true;
}

static ssize_t mac_get(int fd, const char *name, void *value, size_t size, uint32_t position,
                       int options)
{
    char path[PATH_MAX];
    int file = locate(fd, name, false, path) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (file < 0 || options)
        return fail(ENOATTR);
    ssize_t got = lseek(file, 0, SEEK_END);
    if (value)
        got = (size_t)got > size && strcmp(name, FORK) != 0 ? fail(ERANGE)
                                                            : pread(file, value, size, position);
    close(file);
    return got;
}

static int mac_set(int fd, const char *name, const void *value, size_t size, uint32_t position,
                   int options)
{
    char path[PATH_MAX];
    if (strlen(name) > 127)
        return fail(ENAMETOOLONG);
    if (options || (strcmp(name, "com.apple.FinderInfo") == 0 && size != 32))
        return fail(ERANGE);
    if (strcmp(name, "com.apple.provenance") == 0 || !locate(fd, name, true, path))
        return fail(EPERM);
    int file =
        open(path, O_WRONLY | O_CREAT | O_CLOEXEC | (strcmp(name, FORK) ? O_TRUNC : 0), 0600);
    bool ok = pwrite(file, value, size, position) == (ssize_t)size;
    close(file);
    return ok ? 0 : fail(EIO);
}

static int mac_remove(int fd, const char *name, int options)
{
    char path[PATH_MAX];
    return !options && locate(fd, name, false, path) && unlink(path) == 0 ? 0 : fail(ENOATTR);
}

static ssize_t mac_list(int fd, char *names, size_t size, int options)
{
    char path[PATH_MAX];
    DIR *entries = !options && locate(fd, "", false, path) ? opendir(path) : NULL;
    size_t used = 0;
    for (const struct dirent *entry; entries && (entry = readdir(entries));) {
        size_t length = *entry->d_name == '.' ? 0 : strlen(entry->d_name) + 1;
        if (names && used + length <= size)
            memcpy(names + used, entry->d_name, length);
        used += length;
    }
    if (entries)
        closedir(entries);
    return names && used > size ? fail(ERANGE) : (ssize_t)used;
}

static long long number_of(int fd, const char *name)
{
    char text[32] = "";
    return mac_get(fd, name, text, sizeof text - 1, 0, 0) > 0 ? strtoll(text, NULL, 10) : 0;
}

/* The creation date goes in the place of the access time. */
static int mac_fstat(int fd, struct stat *status)
{
    long long created = number_of(fd, ".created");
    int result = fstat(fd, status);
    status->st_atim =
        created ? (struct timespec){created / 1000000000, created % 1000000000} : status->st_mtim;
    return result;
}

struct attrlist {
    int bitmapcount, commonattr;
};
#define ATTR_BIT_MAP_COUNT 5
#define ATTR_CMN_CRTIME 0x200

static int fsetattrlist(int fd, const struct attrlist *which, const struct timespec *time,
                        size_t size, int options)
{
    char text[32];
    int length = snprintf(text, sizeof text, "%lld", time->tv_sec * 1000000000LL + time->tv_nsec);
    return which->commonattr != ATTR_CMN_CRTIME || size != sizeof *time
               ? fail(EINVAL)
               : mac_set(fd, ".created", text, (size_t)length, 0, options);
}

/* An ACL of one entry, which denies these rights. */
typedef long long acl_t, acl_entry_t, acl_permset_mask_t;
typedef int acl_tag_t;
enum {
    ACL_FIRST_ENTRY,
    ACL_NEXT_ENTRY,
    ACL_EXTENDED_ALLOW,
    ACL_EXTENDED_DENY,
    ACL_DELETE = 1 << 4
};
#define acl_get_fd_np(fd, type) number_of(fd, ".deny")
#define acl_get_entry(acl, which, entry) (*(entry) = (acl), (which) == ACL_FIRST_ENTRY ? 0 : -1)
#define acl_get_tag_type(entry, tag) (*(tag) = ACL_EXTENDED_DENY, 0)
#define acl_get_permset_mask_np(entry, rights) (*(rights) = (entry), 0)
#define acl_free(acl) (void)(acl)

#define st_flags st_mode
#define SF_DATALESS S_ISUID
#define UF_IMMUTABLE S_ISGID
#define SF_IMMUTABLE 0
#define UF_COMPRESSED 0
#define st_birthtimespec st_atim
#define fstat mac_fstat
#define fgetxattr mac_get
#define fsetxattr mac_set
#define fremovexattr mac_remove
#define flistxattr mac_list

#include "lib/os/darwin/disk_attributes.c" // NOLINT(bugprone-suspicious-include)
