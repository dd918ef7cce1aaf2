/* POSIX ACLs, in the form of the attributes that hold them: a version, then a tag, rights and an id
 * for each entry, all little-endian. */
#include "lib/os/permissions.h"

#include <errno.h>
#include <linux/capability.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "lib/base/cursor.h"
#include "lib/base/memory.h"

#define VERSION 2
#define TAG_USER 0x02
#define TAG_GROUP 0x08

/* An entry's `flags` is its place here. */
static const char *const attributes[] = {"system.posix_acl_access", "system.posix_acl_default"};

char permissions_acl_kind(void)
{
    return 'p';
}

static uint32_t take_number(struct cursor *cursor, size_t size)
{
    uint32_t number = 0;
    for (size_t i = 0; i < size; i++)
        number |= (uint32_t)cursor_number(cursor, 1) << (8 * i);
    return number;
}

static void add_number(struct buffer *out, uint32_t number, size_t size)
{
    for (size_t i = 0; i < size; i++)
        buffer_add(out, &(uint8_t){(uint8_t)(number >> (8 * i))}, 1);
}

static bool is_absent(void)
{
    return errno == ENODATA || errno == ENOTSUP || errno == ENOSYS;
}

static bool read_attribute(int fd, uint32_t which, struct buffer *entries)
{
    ssize_t size = fgetxattr(fd, attributes[which], NULL, 0);
    if (size <= 0)
        return !size || is_absent();
    uint8_t *value = memory_zeroed((size_t)size);
    size = fgetxattr(fd, attributes[which], value, (size_t)size);
    struct cursor cursor = cursor_over(value, size < 0 ? 0 : (size_t)size);
    bool known = take_number(&cursor, 4) == VERSION;
    while (known && cursor.left && !cursor.failed) {
        struct permissions_entry entry = {.flags = which, .tag = take_number(&cursor, 2)};
        entry.rights = take_number(&cursor, 2);
        uint32_t id = take_number(&cursor, 4);
        entry.account = entry.tag == TAG_USER    ? PERMISSIONS_USER
                        : entry.tag == TAG_GROUP ? PERMISSIONS_GROUP
                                                 : PERMISSIONS_NOBODY;
        entry.id = entry.account ? id : 0;
        buffer_add(entries, &entry, sizeof entry);
    }
    free(value);
    errno = size < 0 ? errno : EINVAL;
    return known && !cursor.failed;
}

bool permissions_read_acl(int fd, struct buffer *entries)
{
    return read_attribute(fd, 0, entries) && read_attribute(fd, 1, entries);
}

static bool write_attribute(int fd, uint32_t which, struct blob entries)
{
    struct buffer value = {0};
    struct permissions_entry entry;
    add_number(&value, VERSION, 4);
    for (struct cursor cursor = cursor_over(entries.data, entries.size);
         cursor.left >= sizeof entry;) {
        cursor_copy(&cursor, &entry, sizeof entry);
        if (entry.flags != which)
            continue;
        add_number(&value, entry.tag, 2);
        add_number(&value, entry.rights, 2);
        add_number(&value, entry.account ? entry.id : UINT32_MAX, 4);
    }
    bool ok = value.size > 4 ? fsetxattr(fd, attributes[which], value.data, value.size, 0) == 0
                             : fremovexattr(fd, attributes[which]) == 0 || is_absent();
    buffer_free(&value);
    return ok;
}

bool permissions_write_acl(int fd, struct blob entries)
{
    return write_attribute(fd, 0, entries) && write_attribute(fd, 1, entries);
}

bool permissions_may_give_files(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
    uint32_t needed = 1U << CAP_CHOWN | 1U << CAP_FOWNER | 1U << CAP_DAC_OVERRIDE;
    return syscall(SYS_capget, &header, sets) == 0 && (sets[0].effective & needed) == needed;
}
