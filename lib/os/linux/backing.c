#include "lib/os/backing.h"

#include <errno.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#define STACKED_MAX 8 /* as in LVM on encryption on RAID on a partition */

/* A line of mountinfo; see proc(5). */
struct mount {
    const char *number, *root, *point, *type, *source;
};

/* A space, a tab, a newline and a backslash are written as three octal digits. */
static char *unescape(const char *field, struct arena *arena)
{
    char *text = arena_text(arena, field), *out = text;
    for (const char *in = field; *in; in++) {
        bool octal = *in == '\\' && strspn(in + 1, "01234567") >= 3;
        *out++ = (char)(octal ? (in[1] - '0') << 6 | (in[2] - '0') << 3 | (in[3] - '0') : *in);
        in += octal ? 3 : 0;
    }
    *out = '\0';
    return text;
}

static bool parse(char *line, struct mount *out, struct arena *arena)
{
    char *rest = strstr(line, " - "), *fields[5];
    if (!rest)
        return false;
    rest += 3;
    for (size_t i = 0; i < 5; i++)
        fields[i] = strsep(&line, " ");
    const char *type = strsep(&rest, " "), *source = strsep(&rest, " ");
    if (!fields[4] || !source)
        return false;
    *out = (struct mount){arena_text(arena, fields[2]), unescape(fields[3], arena),
                          unescape(fields[4], arena), arena_text(arena, type),
                          unescape(source, arena)};
    return true;
}

static bool holds(const char *point, const char *path)
{
    size_t length = point[1] ? strlen(point) : 0;
    return strncmp(point, path, length) == 0 && (path[length] == '/' || !path[length]);
}

/* The innermost mount that holds the path. A later one hides an earlier one at or beneath its
 * point, but the root may be listed last. */
static bool find_mount(const char *path, struct mount *out, struct arena *arena)
{
    FILE *in = fopen("/proc/self/mountinfo", "re");
    char *line = NULL;
    out->point = NULL;
    for (size_t size = 0; in && getline(&line, &size, in) > 0;) {
        struct mount mount;
        if (parse(line, &mount, arena) && holds(mount.point, path) &&
            (!out->point || strlen(mount.point) >= strlen(out->point)))
            *out = mount;
    }
    free(line);
    if (in) {
        fclose(in);
        errno = ENODEV;
    }
    return out->point != NULL;
}

/* From a partition to its disk, and from a mapped device to the first that it is made of. */
static const char *disk_beneath(const char *number, struct arena *arena)
{
    char real[PATH_MAX];
    const char *next = arena_format(arena, "/sys/dev/block/%s", number), *disk = number;
    for (unsigned depth = 0; next && depth < STACKED_MAX && realpath(next, real); depth++) {
        if (access(arena_format(arena, "%s/partition", real), F_OK) == 0)
            *strrchr(real, '/') = '\0';
        disk = arena_text(arena, strrchr(real, '/') + 1);
        glob_t parts = {0};
        glob(arena_format(arena, "%s/slaves/*", real), 0, NULL, &parts);
        next = parts.gl_pathc ? arena_text(arena, parts.gl_pathv[0]) : NULL;
        globfree(&parts);
    }
    return disk;
}

static bool is_one_of(const char *type, const char *types, struct arena *arena)
{
    return strstr(types, arena_format(arena, " %s ", type)) != NULL;
}

/* HOST:/PATH, USER@HOST:PATH or //HOST/SHARE. */
static const char *server_of(const char *source, struct arena *arena)
{
    source += strspn(source, "/");
    size_t user = strcspn(source, "@:/");
    source += source[user] == '@' ? user + 1 : 0;
    return arena_copy(arena, source, strcspn(source, *source == '[' ? "]" : ":/"));
}

/* Btrfs gives each subvolume a number that is no device's, so the source comes first. */
static const char *local_device(const struct mount *mount, struct arena *arena)
{
    struct stat status;
    if (strcmp(mount->type, "zfs") == 0)
        return arena_format(arena, "zfs %.*s", (int)strcspn(mount->source, "/"), mount->source);
    if (strncmp(mount->source, "/dev/", 5) == 0 && stat(mount->source, &status) == 0 &&
        S_ISBLK(status.st_mode))
        return disk_beneath(
            arena_format(arena, "%u:%u", major(status.st_rdev), minor(status.st_rdev)), arena);
    return disk_beneath(mount->number, arena);
}

bool backing_describe(const char *path, struct backing *out, struct arena *arena)
{
    struct mount mount;
    if (!find_mount(path, &mount, arena))
        return false;
    bool remote = is_one_of(mount.type, " nfs nfs4 cifs smb3 fuse.sshfs ", arena);
    *out = (struct backing){
        .mount_point = mount.point,
        .device = remote ? server_of(mount.source, arena) : local_device(&mount, arena),
        .remote = remote,
        .whole = strcmp(mount.root, "/") == 0,
        /* The drivers of exFAT and NTFS that run through FUSE are all "fuseblk". */
        .card_like = is_one_of(mount.type, " vfat msdos exfat udf fuseblk ", arena),
        .in_memory = is_one_of(mount.type, " tmpfs ramfs ", arena)};
    return true;
}
