#include "services/transfer/disk/scan.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "services/transfer/disk/path.h"

static bool is_passed_over(const struct dirent *entry, const struct scan *scan)
{
    const char *name = entry->d_name;
    return (scan->folders_only && entry->d_type != DT_DIR && entry->d_type != DT_UNKNOWN) ||
           strcmp(name, ".") == 0 || strcmp(name, "..") == 0 || path_is_reserved(name);
}

static bool read_entries(DIR *entries, const struct scan *scan)
{
    for (int fd = dirfd(entries);;) {
        errno = 0;
        const struct dirent *entry = readdir(entries);
        if (!entry)
            return !errno;
        if (scan->has_partials && path_is_temporary(entry->d_name))
            *scan->has_partials = true;
        if (is_passed_over(entry, scan))
            continue;
        struct stat status;
        bool found = fstatat(fd, entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0;
        if (!scan->visit(scan->context, fd, entry->d_name, found ? &status : NULL))
            return false;
    }
}

bool scan_folder(int parent, const char *name, const struct scan *scan)
{
    int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *entries = fd < 0 ? NULL : fdopendir(fd);
    bool whole = entries && read_entries(entries, scan);
    int number = errno;
    if (entries)
        closedir(entries);
    else if (fd >= 0)
        close(fd);
    errno = number;
    return whole;
}

void scan_keep_name(struct buffer *names, const char *name)
{
    buffer_add(names, name, strlen(name) + 1);
}

const char *scan_next_name(const struct buffer *names, const char *last)
{
    const char *first = (const char *)names->data;
    size_t at = last ? (size_t)(last - first) + strlen(last) + 1 : 0;
    return at < names->size ? first + at : NULL;
}
