#include "services/transfer/disk/local_folder.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "lib/base/memory.h"
#include "lib/os/disk.h"
#include "services/transfer/disk/path.h"
#include "services/transfer/disk/share.h"

/* A folder without links in its path, and those above it, innermost first. */
struct ancestry {
    struct stat *folders;
    size_t count;
};

static bool is_same(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

static char *parent_of(const char *path, struct arena *arena)
{
    return arena_text(arena, dirname(arena_text(arena, path)));
}

static struct ancestry ancestry_of(const char *real, struct arena *arena)
{
    struct ancestry line = {arena_alloc(arena, (path_depth(real) + 1) * sizeof *line.folders), 0};
    for (;; real = parent_of(real, arena)) {
        line.count += stat(real, &line.folders[line.count]) == 0;
        if (!real[1])
            return line;
    }
}

/* Its place in the line, or the line's length. */
static size_t ancestry_find(struct ancestry line, const struct stat *folder)
{
    size_t at = 0;
    while (at < line.count && !is_same(&line.folders[at], folder))
        at++;
    return at;
}

static bool is_empty(const char *path)
{
    DIR *folder = opendir(path);
    if (!folder)
        return false;
    const struct dirent *entry = readdir(folder);
    while (entry && (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0))
        entry = readdir(folder);
    closedir(folder);
    return !entry;
}

static bool holds_mount_points(const char *real)
{
    static const char *const usual[] = {"/Volumes", "/mnt", "/media", "/run/media/*"};
    for (size_t i = 0; i < COUNT_OF(usual); i++) {
        if (fnmatch(usual[i], real, FNM_PATHNAME) == 0)
            return !disk_is_mount_point(real);
    }
    return false;
}

/* `real` is the folder, or its parent if the folder is yet to be made. */
static bool check_mounted(const char *folder, const char *real, bool exists, struct arena *arena,
                          struct error *error)
{
    bool bare = !disk_is_mount_point(real) && is_empty(real);
    if (holds_mount_points(real) ? !exists : bare && holds_mount_points(parent_of(real, arena)))
        return error_fail(error, CAUSE_NO_VOLUME,
                          "no drive is mounted for %s; mount it, or, to copy to the disk beneath "
                          "it, first make a folder in %s",
                          folder, exists || !holds_mount_points(real) ? real : folder);
    return true;
}

static bool check_outside_sources(const char *folder, struct ancestry line, struct strings sources,
                                  struct error *error)
{
    for (size_t i = 0; i < sources.count; i++) {
        struct stat source;
        if (lstat(sources.items[i], &source) == 0 && ancestry_find(line, &source) < line.count)
            return error_set(error, FAULT_USAGE,
                             "cannot copy %s into itself (%s); name a folder outside it",
                             sources.items[i], folder);
    }
    return true;
}

/* Whether some source would arrive as `entry`, which is in `folder`. */
static bool is_a_copy(const char *folder, const struct stat *entry, struct strings sources)
{
    bool found = false;
    for (size_t i = 0; !found && i < sources.count; i++) {
        struct stat status;
        char *copy = memory_format("%s/%s", folder, path_leaf(sources.items[i]));
        found = lstat(copy, &status) == 0 && is_same(&status, entry);
        free(copy);
    }
    return found;
}

static bool check_source_outside_copies(const char *folder, const struct stat *status,
                                        const char *source, struct strings sources,
                                        struct error *error)
{
    struct arena arena = {0};
    char real[PATH_MAX];
    bool ok = true;
    if (realpath(parent_of(source, &arena), real)) {
        struct ancestry line = ancestry_of(real, &arena);
        size_t at = ancestry_find(line, status);
        if (!at)
            ok = error_set(error, FAULT_USAGE, "%s is in %s already, so it would be its own copy",
                           source, folder);
        else if (at < line.count && is_a_copy(folder, &line.folders[at - 1], sources))
            ok = error_set(error, FAULT_USAGE,
                           "%s lies inside the copy that this job would write in %s", source,
                           folder);
    }
    arena_free(&arena);
    return ok;
}

static bool check_copies(const char *folder, const struct stat *status, struct strings sources,
                         struct error *error)
{
    for (size_t i = 0; i < sources.count; i++) {
        if ((!i || !path_same_folder(sources.items[i - 1], sources.items[i])) &&
            !check_source_outside_copies(folder, status, sources.items[i], sources, error))
            return false;
    }
    return true;
}

static bool check(const char *folder, struct strings sources, struct arena *arena,
                  struct error *error)
{
    char real[PATH_MAX];
    bool exists = realpath(folder, real) != NULL;
    if (!exists && errno != ENOENT)
        return error_system(error, "cannot write in %s", folder);
    if (!exists && !realpath(parent_of(folder, arena), real))
        return error_fail(error, CAUSE_NO_VOLUME,
                          "cannot write in %s: %s is missing; mount its drive, or make it", folder,
                          parent_of(folder, arena));
    struct ancestry line = ancestry_of(real, arena);
    return check_mounted(folder, real, exists, arena, error) &&
           check_outside_sources(folder, line, sources, error) &&
           (!exists || check_copies(folder, line.folders, sources, error));
}

bool local_folder_check(const struct home *home, const char *folder, struct strings sources,
                        struct error *error)
{
    if (!share_check_volume(home, folder, error))
        return error_because(error, CAUSE_NO_VOLUME);
    struct arena arena = {0};
    bool ok = check(folder, sources, &arena, error);
    arena_free(&arena);
    return ok;
}
