#include "services/transfer/disk/volume.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <utf8proc.h>

#include "lib/os/disk.h"
#include "lib/os/random.h"
#include "lib/os/stat.h"
#include "services/transfer/disk/metadata.h"
#include "services/transfer/disk/path.h"

#define SECOND ((int64_t)1000000000)
#define WINDOWS_FORBIDS "\"*:<>?\\|\x7f"

void volume_init(struct volume *volume, int root, bool dry_run)
{
    struct stat status = {0};
    bool open = root >= 0 && fstat(root, &status) == 0;
    *volume = (struct volume){.root = root,
                              .device = status.st_dev,
                              .native = open && disk_traits(root).syncs_volume,
                              .exact = !open || disk_names_are_exact(root),
                              .dry_run = dry_run};
}

enum trial {
    TRY_NAME,
    TRY_TIME,       /* `found` gets what the volume keeps of an odd time */
    TRY_OTHER_CASE, /* the file is looked for under another letter case */
    TRY_SYMLINK,
};

/* Makes and removes an empty temporary file with `size` bytes of `text` in its name. Returns 0 or
 * an errno. */
static int try_file(const struct volume *volume, enum trial trial, const char *text, size_t size,
                    struct stat *found)
{
    static const struct msg_entry odd = {.mtime = 1000000001, .mtime_ns = 123456789};
    char unique[17];
    struct stat before;
    random_hex(unique, sizeof unique);
    struct path_temporary temporary = path_temporary(unique);
    memcpy(strchr(temporary.name, '-') + 1, text, size);
    if (volume->dry_run && fstat(volume->root, &before) < 0)
        return errno;
    int made = trial == TRY_SYMLINK ? symlinkat(".", volume->root, temporary.name)
                                    : openat(volume->root, temporary.name,
                                             O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (made < 0)
        return errno;
    bool ok = trial != TRY_TIME || (metadata_set_time(made, &odd) && fstat(made, found) == 0);
    if (trial != TRY_SYMLINK)
        close(made);
    if (trial == TRY_OTHER_CASE) {
        struct path_temporary other = temporary;
        other.name[1] = (char)toupper(other.name[1]);
        ok = fstatat(volume->root, other.name, found, AT_SYMLINK_NOFOLLOW) == 0;
    }
    unlinkat(volume->root, temporary.name, 0);
    if (volume->dry_run)
        futimens(volume->root, (struct timespec[]){{0, UTIME_NOW}, stat_modified(&before)});
    return ok ? 0 : EIO;
}

static int64_t measure_tick(const struct volume *volume)
{
    struct stat status = {0};
    int64_t tick = 1;
    if (try_file(volume, TRY_TIME, "", 0, &status))
        return tick;
    while (tick < SECOND && stat_modified(&status).tv_nsec % (tick * 10) == 0)
        tick *= 10;
    return tick == SECOND && status.st_mtime % 2 == 0 ? 2 * tick : tick;
}

int64_t volume_tick(struct volume *volume)
{
    if (!volume->tick)
        volume->tick = measure_tick(volume);
    return volume->tick;
}

bool volume_has_time(struct volume *volume, const struct stat *status,
                     const struct msg_entry *entry)
{
    struct timespec time = stat_modified(status);
    int64_t seconds;
    if (__builtin_sub_overflow(time.tv_sec, entry->mtime, &seconds) || seconds < -2 || seconds > 2)
        return false;
    int64_t gap = llabs(seconds * SECOND + time.tv_nsec - (int64_t)entry->mtime_ns);
    int64_t tick = gap ? volume_tick(volume) : 1;
    return !gap || (gap < tick && time.tv_nsec % tick == 0);
}

/* Drivers differ in the errno for a bad name: exfat-fuse says ENOENT. */
static bool allows(struct volume *volume, size_t kind, const char *text, size_t size)
{
    if (!volume->allows[kind]) {
        int number = try_file(volume, TRY_NAME, text, size, NULL);
        bool refused = number == EINVAL || number == EILSEQ || number == ENOENT;
        refused = refused && !try_file(volume, TRY_NAME, "", 0, NULL);
        /* APFS refuses only the characters that its Unicode lacks, not all of their length. */
        if (refused && size > 1)
            return false;
        volume->allows[kind] = refused ? -1 : 1;
    }
    return volume->allows[kind] > 0;
}

bool volume_check_path(struct volume *volume, const char *path, struct error *error)
{
    for (const char *at = path; !volume->exact && *at;) {
        utf8proc_int32_t point;
        utf8proc_ssize_t decoded = utf8proc_iterate((const uint8_t *)at, -1, &point);
        size_t size = decoded > 0 ? (size_t)decoded : 1;
        size_t kind = decoded == 1 ? (size_t)point : 127 + size;
        if ((kind < ' ' || kind > 127 || strchr(WINDOWS_FORBIDS, *at)) &&
            !allows(volume, kind, at, size))
            return error_fail(error, CAUSE_BAD_NAME,
                              "the destination's file system does not allow '%.*s' in a name%s; "
                              "rename it",
                              (int)size, at, decoded > 0 ? "" : ", as it is not UTF-8");
        at += size;
    }
    return true;
}

bool volume_has_symlinks(struct volume *volume)
{
    if (!volume->native && !volume->has_links) {
        bool refused =
            try_file(volume, TRY_SYMLINK, "", 0, NULL) && !try_file(volume, TRY_NAME, "", 0, NULL);
        volume->has_links = refused ? -1 : 1;
    }
    return volume->has_links >= 0;
}

bool volume_merges_case(struct volume *volume)
{
    if (!volume->exact && !volume->merges_case)
        volume->merges_case = try_file(volume, TRY_OTHER_CASE, "", 0, &(struct stat){0}) ? -1 : 1;
    return volume->merges_case > 0;
}
