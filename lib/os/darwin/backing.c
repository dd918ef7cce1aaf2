#include "lib/os/backing.h"

#include <string.h>
#include <sys/mount.h>

#define DISK_PREFIX "/dev/disk"

/* HOST:/PATH or //USER@HOST/SHARE. */
static const char *server_of(const char *source, struct arena *arena)
{
    source += strspn(source, "/");
    size_t user = strcspn(source, "@/");
    source += source[user] == '@' ? user + 1 : 0;
    return arena_copy(arena, source, strcspn(source, ":/"));
}

/* /dev/disk4s2 is a partition of disk4, or a volume of the APFS container disk4. */
static const char *disk_of(const char *source, struct arena *arena)
{
    size_t prefix = strlen(DISK_PREFIX);
    if (strncmp(source, DISK_PREFIX, prefix) != 0)
        return arena_text(arena, source);
    return arena_copy(arena, source, prefix + strspn(source + prefix, "0123456789"));
}

bool backing_describe(const char *path, struct backing *out, struct arena *arena)
{
    struct statfs volume;
    if (statfs(path, &volume) < 0)
        return false;
    const char *type = arena_format(arena, " %s ", volume.f_fstypename);
    bool remote = strstr(" smbfs nfs afpfs ", type) != NULL;
    *out = (struct backing){.mount_point = arena_text(arena, volume.f_mntonname),
                            .device = (remote ? server_of : disk_of)(volume.f_mntfromname, arena),
                            .remote = remote,
                            .whole = true,
                            .card_like = strstr(" msdos exfat udf lifs ", type) != NULL,
                            .in_memory = strcmp(type, " tmpfs ") == 0};
    return true;
}
