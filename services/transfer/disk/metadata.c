#include "services/transfer/disk/metadata.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "lib/base/xattrs.h"
#include "lib/os/disk.h"
#include "lib/os/stat.h"
#include "proto/digest.h"
#include "services/transfer/disk/ownership.h"

mode_t metadata_folder_mode(const struct msg_entry *entry, mode_t before, bool exact)
{
    mode_t mode = metadata_mode(entry), team = S_IRGRP | S_IXGRP;
    if (exact)
        return mode | (before & S_ISGID);
    /* A team's folder stays writable by its group, unless the source is closed to its group. */
    if ((before & S_ISGID) && (mode & team) == team)
        mode |= S_IWGRP;
    return (before & mode & 0777) | ((before | mode) & S_ISVTX) | (before & S_ISGID);
}

struct digest metadata_xattrs_digest(struct blob xattrs, bool with_created)
{
    struct digest sum = {0};
    struct cursor cursor = cursor_over(xattrs.data, xattrs.size);
    for (struct xattr each; xattrs_next(&cursor, &each);) {
        const uint8_t *start = (const uint8_t *)each.name;
        if (with_created || strcmp(each.name, XATTRS_CREATED) != 0)
            digest_add_chunk(&sum, 0, 0, digest_of(start, (size_t)(cursor.next - start)));
    }
    return sum;
}

/* A Mac's file has a creation date, whether or not its source had one. */
bool metadata_same_xattrs(struct blob found, struct blob wanted)
{
    bool with_created = !disk_is_mac() || xattrs_find(wanted, XATTRS_CREATED).data;
    return digest_equal(metadata_xattrs_digest(found, with_created),
                        metadata_xattrs_digest(wanted, with_created));
}

bool metadata_has_xattrs(int fd, const struct msg_entry *entry)
{
    if (!entry->xattrs_known && !entry->xattrs.size)
        return true;
    struct disk_xattrs found = {0};
    disk_read_xattrs(fd, entry->xattrs.size + LIMIT_XATTRS, &found);
    bool same = !found.over_limit && metadata_same_xattrs(xattrs_of(&found.values), entry->xattrs);
    buffer_free(&found.values);
    return same;
}

bool metadata_holds_xattrs(int fd, struct blob wanted)
{
    struct disk_xattrs found = {0};
    disk_read_xattrs(fd, wanted.size + LIMIT_XATTRS, &found);
    struct cursor cursor = cursor_over(wanted.data, wanted.size);
    bool holds = true;
    for (struct xattr each; holds && xattrs_next(&cursor, &each);) {
        struct blob value = xattrs_find(xattrs_of(&found.values), each.name);
        holds = value.data && xattrs_equal(value, each.value);
    }
    buffer_free(&found.values);
    return holds && !cursor.failed;
}

/* Both times are given: exfat-fuse, bindfs and others ignore a call that omits one. */
#define TIMES(entry) \
    ((struct timespec[]){{0, UTIME_NOW}, {(entry)->mtime, (long)(entry)->mtime_ns}})

bool metadata_set_time(int fd, const struct msg_entry *entry)
{
    return futimens(fd, TIMES(entry)) == 0;
}

void metadata_set_link_time(int folder, const char *name, const struct msg_entry *entry)
{
    utimensat(folder, name, TIMES(entry), AT_SYMLINK_NOFOLLOW);
}

/* FAT and SMB refuse modes that they cannot express, and a drop box cannot be opened at all. */
static bool is_unsupported(void)
{
    return errno == EPERM || disk_is_unsupported(errno) || errno == ENOSYS || errno == EBADF;
}

/* `mode` is NULL to leave it. */
static bool apply(int fd, const struct msg_entry *entry, bool with_xattrs, const mode_t *mode,
                  const char **warning, struct error *error)
{
    if (with_xattrs && !disk_write_xattrs(fd, entry->xattrs))
        *warning = "the destination could not keep its extended attributes";
    ownership_set_owner(fd, NULL, entry, warning);
    mode_t allowed = 07777;
    if (!ownership_set_acl(fd, entry)) {
        *warning =
            "the destination could not keep its ACL; its mode gives nobody more than that did";
        allowed = 07700 | (mode_t)entry->mode;
    }
    if (mode && fchmod(fd, *mode & allowed) < 0 && !is_unsupported())
        return error_system(error, "cannot set its mode at the destination");
    if (metadata_set_time(fd, entry)) {
        if (!disk_write_created(fd, entry->xattrs))
            *warning = "the destination could not keep its creation date";
        return true;
    }
    *warning = "the destination could not keep its time";
    return is_unsupported() || error_system(error, "cannot set its time at the destination");
}

bool metadata_set(int fd, const struct msg_entry *entry, mode_t mode, const char **warning,
                  struct error *error)
{
    return apply(fd, entry, true, &mode, warning, error);
}

bool metadata_update(int fd, const struct stat *status, const struct msg_entry *entry, mode_t mode,
                     bool prune, bool *changed, const char **warning, struct error *error)
{
    struct timespec time = stat_modified(status);
    bool stale = (prune || entry->xattrs.size) && !metadata_has_xattrs(fd, entry);
    bool owned = ownership_matches(fd, status, entry);
    *changed = stale || !owned || (status->st_mode & 07777) != mode ||
               time.tv_sec != entry->mtime || (uint64_t)time.tv_nsec != entry->mtime_ns;
    /* Attributes can be set only on what its owner may write. */
    if (stale && !(status->st_mode & S_IWUSR))
        fchmod(fd, (status->st_mode & 07777) | S_IWUSR);
    if (stale && prune && entry->xattrs_known && !disk_remove_xattrs(fd))
        *warning = "the destination could not drop its old extended attributes";
    /* For a user outside a folder's group, even setting the same mode clears its setgid bit. */
    bool has_mode =
        (status->st_mode & 07777) == mode && (!stale || (mode & S_IWUSR)) && !entry->acl.size;
    return !*changed || apply(fd, entry, stale, has_mode ? NULL : &mode, warning, error);
}
