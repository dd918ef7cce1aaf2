/* The extended ACLs of macOS. An entry's `tag` allows or denies, and its `flags` say how it is
 * inherited. */
#include "lib/os/permissions.h"

#include <errno.h>
#include <membership.h>
#include <sys/acl.h>
#include <sys/stat.h>
#include <sys/types.h>
#include <unistd.h>
#include <uuid/uuid.h>

#include "lib/base/cursor.h"
#include "lib/base/memory.h"
#include "lib/os/disk.h"

static const acl_flag_t entry_flags[] = {ACL_ENTRY_INHERITED, ACL_ENTRY_FILE_INHERIT,
                                         ACL_ENTRY_DIRECTORY_INHERIT, ACL_ENTRY_LIMIT_INHERIT,
                                         ACL_ENTRY_ONLY_INHERIT};

char permissions_acl_kind(void)
{
    return 'm';
}

static bool read_entry(acl_entry_t from, struct buffer *entries)
{
    acl_tag_t tag;
    acl_permset_mask_t rights;
    acl_flagset_t flags;
    if (acl_get_tag_type(from, &tag) < 0 || acl_get_permset_mask_np(from, &rights) < 0 ||
        acl_get_flagset_np(from, &flags) < 0)
        return false;
    unsigned char *uuid = acl_get_qualifier(from);
    if (!uuid)
        return false;
    id_t id = 0;
    int type = 0, failure = mbr_uuid_to_id(uuid, &id, &type);
    acl_free(uuid);
    struct permissions_entry entry = {.tag = tag,
                                      .rights = (uint32_t)rights,
                                      .id = id,
                                      .account = type == ID_TYPE_UID ? PERMISSIONS_USER
                                                                     : PERMISSIONS_GROUP};
    for (size_t i = 0; i < COUNT_OF(entry_flags); i++)
        entry.flags |= acl_get_flag_np(flags, entry_flags[i]) > 0 ? (uint32_t)entry_flags[i] : 0;
    buffer_add(entries, &entry, sizeof entry);
    errno = failure;
    return !failure;
}

bool permissions_read_acl(int fd, struct buffer *entries)
{
    acl_t acl = acl_get_fd_np(fd, ACL_TYPE_EXTENDED);
    if (!acl)
        return errno == ENOENT || disk_is_unsupported(errno);
    bool ok = true;
    acl_entry_t entry;
    for (int which = ACL_FIRST_ENTRY; ok && acl_get_entry(acl, which, &entry) == 0;
         which = ACL_NEXT_ENTRY)
        ok = read_entry(entry, entries);
    acl_free(acl);
    return ok;
}

static bool add_entry(acl_t *acl, const struct permissions_entry *entry)
{
    uuid_t uuid;
    acl_entry_t to;
    acl_flagset_t flags;
    errno = entry->account == PERMISSIONS_USER ? mbr_uid_to_uuid(entry->id, uuid)
                                               : mbr_gid_to_uuid(entry->id, uuid);
    bool ok = !errno && acl_create_entry(acl, &to) == 0 &&
              acl_set_tag_type(to, (acl_tag_t)entry->tag) == 0 &&
              acl_set_qualifier(to, uuid) == 0 && acl_set_permset_mask_np(to, entry->rights) == 0 &&
              acl_get_flagset_np(to, &flags) == 0;
    for (size_t i = 0; ok && i < COUNT_OF(entry_flags); i++)
        ok = !(entry->flags & entry_flags[i]) || acl_add_flag_np(flags, entry_flags[i]) == 0;
    return ok;
}

/* A file that may not be deleted may not be renamed either, so it could never get its name. */
static bool would_pin(const struct permissions_entry *entry, const struct stat *status)
{
    errno = EPERM;
    return !S_ISDIR(status->st_mode) && entry->tag == ACL_EXTENDED_DENY &&
           (entry->rights & ACL_DELETE);
}

bool permissions_write_acl(int fd, struct blob entries)
{
    struct stat status;
    struct permissions_entry entry;
    acl_t acl = fstat(fd, &status) == 0 ? acl_init((int)(entries.size / sizeof entry)) : NULL;
    if (!acl)
        return false;
    bool ok = true;
    for (struct cursor cursor = cursor_over(entries.data, entries.size);
         ok && cursor.left >= sizeof entry;) {
        cursor_copy(&cursor, &entry, sizeof entry);
        ok = !would_pin(&entry, &status) && add_entry(&acl, &entry);
    }
    ok = ok && (acl_set_fd_np(fd, acl, ACL_TYPE_EXTENDED) == 0 ||
                (!entries.size && disk_is_unsupported(errno)));
    acl_free(acl);
    return ok;
}

bool permissions_may_give_files(void)
{
    return geteuid() == 0;
}
