#include "services/transfer/server/manage.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "lib/base/memory.h"
#include "lib/os/disk.h"
#include "services/transfer/disk/folder.h"
#include "services/transfer/disk/path.h"
#include "services/transfer/disk/path_lock.h"
#include "services/transfer/disk/removal.h"
#include "services/transfer/disk/scan.h"
#include "services/transfer/disk/sidecar.h"

#define PROBLEM_MAX 400

/* A name in a writable share. Start from PLACE_INIT. */
struct place {
    struct share share;
    struct folder folder;
    const char *shown; /* SHARE/PATH */
    const char *leaf;  /* in `folder`, once that is entered */
    bool exists;
    struct stat status;
    struct path_lock *lock;
};

#define PLACE_INIT       \
    {                    \
        .share.root = -1 \
    }

static bool open_place(const struct share_query *query, const char *path, struct place *place,
                       struct error *error)
{
    struct share *share = &place->share;
    if (!share_open(query, SHARE_MANAGE, path, share, error))
        return false;
    place->shown =
        arena_format(query->arena, "%s%s%s", share->name, *share->rest ? "/" : "", share->rest);
    folder_init(&place->folder, share->root);
    place->folder.access = &share->access;
    place->folder.keeps_modes = true;
    return true;
}

static void close_place(struct place *place)
{
    if (place->lock)
        path_lock_release(place->lock);
    if (place->share.root >= 0) {
        folder_free(&place->folder);
        close(place->share.root);
    }
    *place = (struct place)PLACE_INIT;
}

/* Enters its folder, takes the name from any job that would write it, and looks at what has it. */
static bool lock_place(struct place *place, struct error *error)
{
    struct folder *folder = &place->folder;
    const char *rest = place->share.rest;
    if (!*rest)
        return error_fail(error, CAUSE_PERMISSION,
                          "that is the share itself; name a file or folder in it");
    if (!folder_check_access(folder, rest, error) ||
        folder_enter(folder, rest, &place->leaf, error) < 0)
        return false;
    place->lock =
        path_lock_take(folder->device, folder->inode, path_temporary(place->leaf).name, NULL);
    if (!place->lock)
        return error_fail(error, CAUSE_LOCKED, "a job is writing %s", place->shown);
    place->exists = fstatat(folder->fd, place->leaf, &place->status, AT_SYMLINK_NOFOLLOW) == 0;
    return place->exists || errno == ENOENT ||
           error_system(error, "cannot look at %s", place->shown);
}

/* For what is about to lose its name. */
static bool lock_existing(const struct share_query *query, struct place *place, struct error *error)
{
    if (!lock_place(place, error))
        return false;
    if (!place->exists)
        return error_fail(error, CAUSE_NOT_FOUND, "there is no %s", place->shown);
    struct access fixed;
    share_fixed_places(query, &fixed);
    const char *reason = access_holds(&fixed, &place->status);
    return (!reason ||
            error_fail(error, CAUSE_PERMISSION, "%s must stay: %s", place->shown, reason)) &&
           folder_check_name(&place->folder, place->leaf, error);
}

static bool run_mkdir(const struct share_query *query, const struct msg_share_operation *operation,
                      struct msg_share_result *out, struct error *error)
{
    struct place place = PLACE_INIT;
    bool ok = open_place(query, operation->path, &place, error);
    if (ok) {
        struct volume volume = {0};
        volume_init(&volume, place.share.root, false);
        place.folder.make_mode = 0777;
        place.folder.sync_made = true;
        ok = volume_check_path(&volume, place.share.rest, error) &&
             folder_enter_all(&place.folder, place.share.rest, error) >= 0;
        out->path = place.shown;
    }
    close_place(&place);
    return ok;
}

static bool is_folder(struct place *place)
{
    place->folder.check_names = true;
    return folder_enter_all(&place->folder, place->share.rest, &(struct error){0}) >= 0;
}

/* As with mv(1), a folder that is there, or a path that ends in a slash, is where it goes. */
static bool open_target(const struct share_query *query, const char *path, const char *leaf,
                        struct place *to, struct error *error)
{
    if (!open_place(query, path, to, error))
        return false;
    if (!is_folder(to) && path[strlen(path) - 1] != '/')
        return true;
    path = arena_format(query->arena, "%s/%s", to->shown, leaf);
    close_place(to);
    return open_place(query, path, to, error);
}

static bool explain_move(const struct place *from, const struct place *to, struct error *error)
{
    if (errno == EEXIST || errno == ENOTEMPTY)
        return error_fail(
            error, CAUSE_EXISTS,
            "%s exists, and a move replaces nothing; `fourwire rm` puts it in the trash",
            to->shown);
    if (errno == EXDEV)
        return error_fail(error, CAUSE_OTHER,
                          "%s and %s are on different volumes; copy it with `fourwire send`, then "
                          "remove it",
                          from->shown, to->shown);
    if (errno == EINVAL && S_ISDIR(from->status.st_mode))
        return error_system(error, "cannot move %s to %s (is that inside it?)", from->shown,
                            to->shown);
    return error_system(error, "cannot move %s to %s", from->shown, to->shown);
}

/* A Mac's attributes follow their file, where the volume has not seen to that itself. */
static bool move_sidecar(const struct place *from, const struct place *to, struct error *error)
{
    if (sidecar_read(from->folder.fd, from->leaf, &from->share.access, NULL) != SIDECAR_FOUND)
        return true;
    char *old = sidecar_path(from->leaf), *new = sidecar_path(to->leaf);
    errno = EACCES;
    bool ok = (access_allows(&to->share.access, to->folder.fd, new, NULL) &&
               disk_rename_new(from->folder.fd, old, to->folder.fd, new)) ||
              error_system(error, "it was moved, but its attributes in %s were not", old);
    free(old);
    free(new);
    return ok;
}

struct spellings {
    char *folded;
    size_t count;
};

static bool is_spelling(const struct spellings *spellings, const char *name)
{
    char *folded = path_fold(name, strlen(name));
    bool same = folded && strcmp(folded, spellings->folded) == 0;
    free(folded);
    return same;
}

static bool count_spelling(void *context, int folder, const char *name, const struct stat *status)
{
    (void)folder, (void)status;
    struct spellings *spellings = context;
    spellings->count += is_spelling(spellings, name);
    return true;
}

/* On a volume that merges letter case, the new name finds the file itself. FUSE gives each spelling
 * an inode of its own, so the names must tell. A volume may merge fewer names than path_fold does,
 * so they tell only if no other entry has such a name. */
static bool is_respelling(const struct place *from, struct place *to)
{
    struct spellings spellings = {.folded = path_fold(from->leaf, strlen(from->leaf))};
    bool same = to->exists && spellings.folded && is_spelling(&spellings, to->leaf) &&
                to->folder.device == from->folder.device &&
                to->folder.inode == from->folder.inode &&
                !folder_check_name(&to->folder, to->leaf, &(struct error){0}) &&
                scan_folder(to->folder.fd, ".",
                            &(struct scan){.visit = count_spelling, .context = &spellings}) &&
                spellings.count == 1;
    free(spellings.folded);
    return same;
}

static bool move(struct place *from, struct place *to, struct error *error)
{
    if (!folder_check_new_name(&to->folder, to->leaf, error))
        return false;
    bool respelt = is_respelling(from, to);
    if (respelt ? renameat(from->folder.fd, from->leaf, to->folder.fd, to->leaf) < 0
                : !disk_rename_new(from->folder.fd, from->leaf, to->folder.fd, to->leaf))
        return explain_move(from, to, error);
    return (respelt || move_sidecar(from, to, error)) &&
           ((disk_sync(to->folder.fd) && disk_sync(from->folder.fd)) ||
            error_system(error, "it was moved, but its folder cannot be synced"));
}

static bool run_mv(const struct share_query *query, const struct msg_share_operation *operation,
                   struct msg_share_result *out, struct error *error)
{
    struct place from = PLACE_INIT, to = PLACE_INIT;
    bool ok = open_place(query, operation->path, &from, error) &&
              lock_existing(query, &from, error) &&
              open_target(query, operation->to, from.leaf, &to, error) &&
              (strcmp(from.shown, to.shown) != 0 ||
               error_fail(error, CAUSE_EXISTS, "%s is there already", to.shown)) &&
              lock_place(&to, error) && move(&from, &to, error);
    out->path = to.shown;
    close_place(&from);
    close_place(&to);
    return ok;
}

static bool remove_place(struct removal *removal, struct place *place, bool recursive,
                         uint64_t *files, struct error *error)
{
    const char *path = place->share.rest;
    const char *refusal =
        removal_refusal(removal, place->folder.fd, place->folder.device, path, &place->status);
    if (refusal)
        return error_fail(error, CAUSE_PERMISSION, "%s must stay: %s", place->shown, refusal);
    /* The removal takes the lock of each name itself. */
    path_lock_release(place->lock);
    place->lock = NULL;
    if (!S_ISDIR(place->status.st_mode)) {
        *files = removal_take(removal, path, NULL, error);
        return *files != 0;
    }
    if (!recursive)
        return error_fail(error, CAUSE_WRONG_TYPE,
                          "%s is a folder; pass -r to remove it with all that it holds",
                          place->shown);
    return removal_take_tree(removal, path, files, error);
}

static bool run_rm(const struct share_query *query, const struct msg_share_operation *operation,
                   struct msg_share_result *out, struct error *error)
{
    struct place place = PLACE_INIT;
    bool ok =
        open_place(query, operation->path, &place, error) && lock_existing(query, &place, error);
    if (ok) {
        const struct share *share = &place.share;
        struct access fixed;
        share_fixed_places(query, &fixed);
        struct removal removal = {.folder = &place.folder,
                                  .location = share->path,
                                  .trash =
                                      trash_new(share->root, share->path, "", query->peer, true),
                                  .fixed = &fixed,
                                  .home = query->home,
                                  .has_sidecars = true,
                                  .batches = disk_traits(share->root).syncs_volume};
        /* Or it would expire at once. */
        if (!query->config->keep_trash)
            trash_protect(removal.trash);
        ok = remove_place(&removal, &place, operation->recursive, &out->files, error);
        ok = removal_finish(&removal, ok ? error : &(struct error){0}) && ok;
        trash_free(removal.trash);
    }
    out->path = place.shown;
    close_place(&place);
    return ok;
}

static bool measure(const struct share_query *query, const char *path, struct msg_share_space *out,
                    struct error *error)
{
    struct share share;
    struct folder folder;
    struct statvfs volume;
    if (!share_open(query, SHARE_LIST, path, &share, error))
        return false;
    folder_init(&folder, share.root);
    folder.access = &share.access;
    bool ok = folder_enter_all(&folder, share.rest, error) >= 0 &&
              (fstatvfs(folder.fd, &volume) == 0 || error_system(error, "cannot ask its volume"));
    if (ok)
        *out = (struct msg_share_space){
            .share = share.name,
            .size = ((uint64_t)volume.f_blocks * volume.f_frsize) & LIMIT_NUMBER,
            .used = ((uint64_t)(volume.f_blocks - volume.f_bfree) * volume.f_frsize) & LIMIT_NUMBER,
            .free = ((uint64_t)volume.f_bavail * volume.f_frsize) & LIMIT_NUMBER,
            .writable = config_find_share(query->config, share.name)->writable};
    folder_free(&folder);
    close(share.root);
    return ok;
}

static bool run_df(const struct share_query *query, const struct msg_share_operation *operation,
                   struct msg_share_result *out, struct error *error)
{
    out->spaces.items = arena_alloc(query->arena, LIMIT_SHARES * sizeof *out->spaces.items);
    if (*operation->path) {
        out->spaces.count = 1;
        return measure(query, operation->path, out->spaces.items, error);
    }
    const struct share_status *shares = share_survey(query, &out->spaces.count);
    for (size_t i = 0; i < out->spaces.count; i++) {
        struct msg_share_space *space = &out->spaces.items[i];
        space->share = shares[i].name;
        if (shares[i].problem || !measure(query, space->share, space, error))
            space->problem = arena_format(query->arena, "%.*s", PROBLEM_MAX,
                                          shares[i].problem ? shares[i].problem : error->text);
    }
    return true;
}

bool manage_writes(const struct msg_share_operation *operation)
{
    return strcmp(operation->verb, "df") != 0;
}

bool manage_run(const struct share_query *query, const struct msg_share_operation *operation,
                struct msg_share_result *out, struct error *error)
{
    static const struct {
        const char *verb;
        bool (*run)(const struct share_query *, const struct msg_share_operation *,
                    struct msg_share_result *, struct error *);
    } verbs[] = {{"mkdir", run_mkdir}, {"mv", run_mv}, {"rm", run_rm}, {"df", run_df}};
    for (size_t i = 0; i < COUNT_OF(verbs); i++) {
        if (strcmp(operation->verb, verbs[i].verb) == 0)
            return verbs[i].run(query, operation, out, error);
    }
    return error_fail(error, CAUSE_PEER_TOO_OLD, "'%s' is not known here; upgrade Fourwire on %s",
                      operation->verb, query->config->name);
}
