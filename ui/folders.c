#include "ui/folders.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "lib/base/file.h"
#include "lib/base/memory.h"
#include "lib/config/config.h"
#include "lib/node/location.h"
#include "proto/job.h"
#include "proto/jsonform.h"

#define VOLUMES_MAX 64 /* of one folder of mounts */

static bool check_absolute(const char *path, struct error *error)
{
    return (path && *path == '/') ||
           error_set(error, FAULT_USAGE, "a folder on this machine starts with /");
}

static enum note_type type_of(mode_t mode)
{
    if (S_ISDIR(mode))
        return NOTE_FOLDER;
    return S_ISREG(mode) ? NOTE_FILE : S_ISLNK(mode) ? NOTE_LINK : NOTE_OTHER;
}

static void add_entry(int folder, const char *name, struct buffer *out)
{
    struct stat status = {0}, target;
    if (fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) < 0 && errno == ENOENT)
        return;
    bool opens = S_ISLNK(status.st_mode) && fstatat(folder, name, &target, 0) == 0 &&
                 S_ISDIR(target.st_mode);
    char *line = jsonform_line(
        json_pack("{ss so ss sI sI so*}", "event", "entry", "path", jsonform_string(name), "type",
                  job_note_type_name(type_of(status.st_mode)), "size", (json_int_t)status.st_size,
                  "mtime", (json_int_t)status.st_mtime, "opens", opens ? json_true() : NULL));
    buffer_add(out, line, strlen(line));
    buffer_add(out, "\n", 1);
    free(line);
}

bool folders_list(const char *path, struct buffer *out, struct error *error)
{
    if (!check_absolute(path, error))
        return false;
    DIR *folder = opendir(path);
    if (!folder)
        return error_system(error, "cannot open %s", path);
    size_t count = 0;
    for (const struct dirent *entry;
         count <= FOLDERS_ENTRIES_MAX && (errno = 0, entry = readdir(folder));) {
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0) {
            add_entry(dirfd(folder), entry->d_name, out);
            count++;
        }
    }
    bool ok = count > FOLDERS_ENTRIES_MAX
                  ? error_fail(error, CAUSE_LIMIT,
                               "the page shows folders of up to %d entries; this one can still be "
                               "copied whole, from the folder above it",
                               FOLDERS_ENTRIES_MAX)
                  : !errno || error_system(error, "cannot read %s", path);
    closedir(folder);
    return ok;
}

bool folders_make(const char *path, struct error *error)
{
    return check_absolute(path, error) && location_check_visible(path, "the folder", error) &&
           file_make_folders(path, 0777, error);
}

static void add_place(json_t *places, const char *kind, const char *name, const char *path)
{
    json_array_append_new(places, json_pack("{ss so so}", "kind", kind, "name",
                                            jsonform_string(name), "path", jsonform_string(path)));
}

/* Without a look at any of them, as one may be a mount that does not answer. */
static void add_volumes(json_t *places, const char *mounts, struct arena *arena)
{
    DIR *folder = opendir(mounts);
    size_t count = 0;
    for (const struct dirent *entry; folder && count < VOLUMES_MAX && (entry = readdir(folder));) {
        if (*entry->d_name != '.' && (entry->d_type == DT_DIR || entry->d_type == DT_UNKNOWN)) {
            add_place(places, "volume", entry->d_name,
                      arena_format(arena, "%s/%s", mounts, entry->d_name));
            count++;
        }
    }
    if (folder)
        closedir(folder);
}

json_t *folders_places(const struct home *home)
{
    json_t *places = json_array();
    struct arena arena = {0};
    const char *own = getenv("HOME"), *user = getenv("USER");
    add_place(places, "home", "Home", own && *own == '/' ? own : "/");
    struct config *config = config_load(home, &(struct error){0});
    if (config)
        add_place(places, "inbox", "Inbox", config->inbox);
    for (size_t i = 0; config && i < config->share_count; i++)
        add_place(places, "share", config->shares[i].name, config->shares[i].path);
    config_release(config);
    add_volumes(places, "/Volumes", &arena);
    if (user && *user) {
        add_volumes(places, arena_format(&arena, "/media/%s", user), &arena);
        add_volumes(places, arena_format(&arena, "/run/media/%s", user), &arena);
    }
    add_volumes(places, "/mnt", &arena);
    arena_free(&arena);
    return places;
}
