#include "services/transfer/disk/share.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/os/disk.h"
#include "proto/digest.h"
#include "services/transfer/disk/path.h"

#define VOLUME_FORMAT "1\n"
#define LINKS_MAX 40 /* in one path, as in the kernel */

static bool refuse(struct error *error, int number)
{
    error->number = number;
    return false;
}

static void remember_volume(const struct home *home, const char *record, const char *path,
                            const char *known)
{
    char *real = realpath(path, NULL), *mount = real;
    while (mount && mount[1] && !disk_is_mount_point(mount))
        mount = dirname(mount);
    /* The record would go missing along with the volume that holds the node's own files. */
    struct stat volume, own;
    if (mount && mount[1] && strcmp(mount, known) != 0 && stat(mount, &volume) == 0 &&
        stat(home->state, &own) == 0 && volume.st_dev != own.st_dev) {
        struct arena arena = {0};
        struct error error;
        const char *text = arena_format(&arena, VOLUME_FORMAT "%s", mount);
        if (!file_replace(record, text, strlen(text), 0600, &error))
            log_warn("%s", error.text);
        arena_free(&arena);
    }
    free(real);
}

/* An unmounted volume leaves an ordinary empty folder behind, on some other disk. */
static bool check_volume(const struct home *home, const char *path, struct error *error)
{
    char name[48];
    stpcpy(stpcpy(name, "volume-"), digest_format(digest_of(path, strlen(path))).text);
    struct home_path record = home_file(home->state, name);
    struct buffer text = {0};
    const char *known = "";
    if (file_read(record.path, PATH_MAX, &text, error) && text.size > strlen(VOLUME_FORMAT)) {
        if (memcmp(text.data, VOLUME_FORMAT, strlen(VOLUME_FORMAT)) != 0) {
            buffer_free(&text);
            return error_set(error, FAULT_FAILED,
                             "%s is damaged or from a later release; delete it once the volume "
                             "that holds %s is mounted",
                             record.path, path);
        }
        known = (const char *)text.data + strlen(VOLUME_FORMAT);
    }
    bool present = !*known || disk_is_mount_point(known);
    if (present)
        remember_volume(home, record.path, path, known);
    else
        error_set(error, FAULT_FAILED,
                  "the volume that held %s is not mounted at %s; mount it, or delete %s if the "
                  "folder has moved for good",
                  path, known, record.path);
    buffer_free(&text);
    return present;
}

void share_survey(const struct home *home, const struct config *config)
{
    struct error error;
    for (size_t i = 0; i <= config->share_count; i++) {
        if (!check_volume(home, i ? config->shares[i - 1].path : config->inbox, &error))
            log_warn("%s", error.text);
    }
}

static const struct config_share *find_share(const struct share_query *query, const char *path)
{
    return config_find_share(query->config, arena_copy(query->arena, path, strcspn(path, "/")));
}

/* `folder` is a real path. */
static bool is_within(const char *folder, const char *area)
{
    char *real = realpath(area, NULL);
    size_t length = real && real[1] ? strlen(real) : 0;
    bool within =
        real && strncmp(folder, real, length) == 0 && (!folder[length] || folder[length] == '/');
    free(real);
    return within;
}

static bool peers_write_in(const struct config *config, const char *folder)
{
    bool writable = is_within(folder, config->inbox);
    for (size_t i = 0; !writable && i < config->share_count; i++)
        writable = config->shares[i].writable && is_within(folder, config->shares[i].path);
    return writable;
}

static bool check_path(const struct share_query *query, const char *path, unsigned *links,
                       struct error *error);

static bool check_link(const struct share_query *query, const char *link, unsigned *links,
                       struct error *error)
{
    char *target = arena_alloc(query->arena, PATH_MAX),
         *folder = arena_alloc(query->arena, PATH_MAX);
    if (!realpath(dirname(arena_text(query->arena, link)), folder) ||
        readlink(link, target, PATH_MAX - 1) < 0)
        return error_system(error, "%s", link);
    if (peers_write_in(query->config, folder))
        return error_set(error, FAULT_FAILED,
                         "%s is a link where peers can write, so it is not followed; give the "
                         "folder's real path in the config",
                         link);
    if (++*links > LINKS_MAX)
        return error_set(error, FAULT_FAILED, "%s leads through too many links", link);
    return check_path(query,
                      *target == '/' ? target : arena_format(query->arena, "%s/%s", folder, target),
                      links, error);
}

/* One area may lie inside another, where a peer that makes or replaces a link would choose what
 * the path leads to. No peer can replace a folder, so what passes here stays as it is. */
static bool check_path(const struct share_query *query, const char *path, unsigned *links,
                       struct error *error)
{
    for (size_t end = 0; path[end];) {
        end += 1 + strcspn(path + end + 1, "/");
        const char *step = arena_copy(query->arena, path, end);
        struct stat status;
        if (lstat(step, &status) < 0)
            return error_system(error, "%s (is its volume mounted?)", step);
        if (!S_ISDIR(status.st_mode) && !S_ISLNK(status.st_mode))
            return error_set(error, FAULT_FAILED, "%s is not a folder", step);
        if (S_ISLNK(status.st_mode) && !check_link(query, step, links, error))
            return false;
    }
    return true;
}

/* `share` is NULL for the inbox. */
static bool open_area(const struct share_query *query, const struct config_share *share,
                      const char *path, struct share *out, struct error *error)
{
    if (share)
        path += strlen(share->name) + (path[strlen(share->name)] == '/');
    *out =
        (struct share){.root = -1,
                       .path = arena_text(query->arena, share ? share->path : query->config->inbox),
                       .rest = path};
    if (!check_volume(query->home, out->path, error))
        return refuse(error, ENODEV);
    if (check_path(query, out->path, &(unsigned){0}, error)) {
        out->root = open(out->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (out->root >= 0)
            return true;
        error_system(error, "%s", out->path);
    }
    error_prepend(error, "the %s at %s cannot be opened", share ? "share" : "inbox", out->path);
    return refuse(error, ENODEV);
}

bool share_no_such_share(const char *path, struct error *error)
{
    error_set(error, FAULT_FAILED,
              "no share '%.*s' is open to this peer; `fourwire ls PEER:` lists them",
              (int)strcspn(path, "/"), path);
    return refuse(error, ENOENT);
}

bool share_in_inbox(const struct share_query *query, const char *path, struct share *out,
                    struct error *error)
{
    path = path_tidy(path, query->arena, error);
    return path ? open_area(query, NULL, path, out, error) : refuse(error, EINVAL);
}

bool share_for_writing(const struct share_query *query, const char *path, struct share *out,
                       struct error *error)
{
    path = path_tidy(path, query->arena, error);
    if (!path)
        return refuse(error, EINVAL);
    const struct config_share *share = find_share(query, path);
    if (share && !config_share_admits(share, query->peer))
        return share_no_such_share(path, error);
    if (share && !share->writable) {
        error_set(error, FAULT_FAILED,
                  "the share '%s' is read-only; its owner can set `writable = true` in [share %s]",
                  share->name, share->name);
        return refuse(error, EACCES);
    }
    return open_area(query, share, path, out, error);
}

bool share_for_reading(const struct share_query *query, const char *path, struct share *out,
                       struct error *error)
{
    path = path_tidy(path, query->arena, error);
    if (!path)
        return refuse(error, EINVAL);
    const struct config_share *share = find_share(query, path);
    if (!share || !config_share_admits(share, query->peer))
        return share_no_such_share(path, error);
    return open_area(query, share, path, out, error);
}
