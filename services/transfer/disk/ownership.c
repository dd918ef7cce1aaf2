#include "services/transfer/disk/ownership.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/limits.h"
#include "services/transfer/disk/accounts.h"

static void add_owner(struct buffer *out, const struct stat *status, bool with_ids)
{
    accounts_add(out, PERMISSIONS_USER, status->st_uid, with_ids);
    accounts_add(out, PERMISSIONS_GROUP, status->st_gid, with_ids);
}

static bool add_acl(struct buffer *out, int fd, bool with_ids)
{
    struct buffer entries = {0};
    struct permissions_entry entry;
    bool ok = permissions_read_acl(fd, &entries);
    buffer_add(out, &(char){permissions_acl_kind()}, 1);
    for (struct cursor cursor = cursor_over(entries.data, entries.size); ok && cursor.left;) {
        cursor_copy(&cursor, &entry, sizeof entry);
        buffer_add_varint(out, entry.tag);
        buffer_add_varint(out, entry.rights);
        buffer_add_varint(out, entry.flags);
        buffer_add_varint(out, entry.account);
        accounts_add(out, entry.account, entry.id, with_ids);
    }
    buffer_free(&entries);
    return ok;
}

bool ownership_read(int fd, const struct msg_copy_options *options, struct buffer *store,
                    struct msg_entry *entry, struct error *error)
{
    struct stat status;
    if (!options->owners && !options->acls)
        return true;
    if (fstat(fd, &status) < 0)
        return error_system(error, "cannot read the source");
    store->size = 0;
    if (options->owners)
        add_owner(store, &status, true);
    size_t split = store->size;
    if (options->acls && !add_acl(store, fd, true))
        return error_system(error, "cannot read its ACL at the source");
    if (store->size - split > LIMIT_ACL)
        return error_fail(error, CAUSE_LIMIT, "its ACL is over the limit of %d KiB",
                          LIMIT_ACL >> 10);
    entry->owner = (struct blob){store->data, split};
    entry->acl = (struct blob){store->data + split, store->size - split};
    entry->acl_mode = options->acls ? entry->mode : 0;
    return true;
}

void ownership_read_link(const struct stat *status, struct buffer *store, struct msg_entry *entry)
{
    store->size = 0;
    add_owner(store, status, true);
    entry->owner = (struct blob){store->data, store->size};
}

void ownership_summarise(int folder, const char *name, const struct stat *status,
                         const struct msg_copy_options *options, struct buffer *out)
{
    if (options->owners)
        add_owner(out, status, false);
    if (!options->acls || !(S_ISREG(status->st_mode) || S_ISDIR(status->st_mode)))
        return;
    int fd = openat(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    /* What cannot be read must pass for no other entry. */
    if (fd < 0 || !add_acl(out, fd, false))
        buffer_add(out, &status->st_ino, sizeof status->st_ino);
    if (fd >= 0)
        close(fd);
}

static bool take_owner(const struct msg_entry *entry, uid_t *user, gid_t *group)
{
    struct cursor cursor = cursor_over(entry->owner.data, entry->owner.size);
    *user = accounts_take(&cursor, PERMISSIONS_USER);
    *group = accounts_take(&cursor, PERMISSIONS_GROUP);
    return !cursor.failed;
}

/* Gives each struct permissions_entry, with this machine's ids. */
static bool take_acl(const struct msg_entry *entry, struct buffer *entries)
{
    struct cursor cursor = cursor_over(entry->acl.data, entry->acl.size);
    bool ok = (char)cursor_number(&cursor, 1) == permissions_acl_kind();
    while (ok && cursor.left) {
        struct permissions_entry each = {.tag = (uint32_t)cursor_varint(&cursor)};
        each.rights = (uint32_t)cursor_varint(&cursor);
        each.flags = (uint32_t)cursor_varint(&cursor);
        each.account = (uint32_t)cursor_varint(&cursor);
        if (each.account > PERMISSIONS_GROUP)
            return false;
        each.id = accounts_take(&cursor, each.account);
        buffer_add(entries, &each, sizeof each);
        ok = !cursor.failed;
    }
    return ok;
}

bool ownership_has_owner(const struct stat *status, const struct msg_entry *entry)
{
    uid_t user;
    gid_t group;
    return !entry->owner.size ||
           (take_owner(entry, &user, &group) && user == status->st_uid && group == status->st_gid);
}

static bool has_acl(int fd, const struct msg_entry *entry)
{
    struct buffer wanted = {0}, found = {0};
    bool same = take_acl(entry, &wanted) && permissions_read_acl(fd, &found) &&
                wanted.size == found.size &&
                (!found.size || memcmp(wanted.data, found.data, found.size) == 0);
    buffer_free(&wanted);
    buffer_free(&found);
    return same;
}

bool ownership_matches(int fd, const struct stat *status, const struct msg_entry *entry)
{
    return ownership_has_owner(status, entry) && (!entry->acl.size || has_acl(fd, entry));
}

void ownership_set_owner(int fd, const char *name, const struct msg_entry *entry,
                         const char **warning)
{
    uid_t user;
    gid_t group;
    if (entry->owner.size && (!take_owner(entry, &user, &group) ||
                              (name ? fchownat(fd, name, user, group, AT_SYMLINK_NOFOLLOW)
                                    : fchown(fd, user, group)) < 0))
        *warning = "the destination's file system could not keep its owner and group";
}

bool ownership_set_acl(int fd, const struct msg_entry *entry)
{
    if (!entry->acl.size)
        return true;
    struct buffer entries = {0};
    bool ok = take_acl(entry, &entries) &&
              permissions_write_acl(fd, (struct blob){entries.data, entries.size});
    buffer_free(&entries);
    return ok;
}
