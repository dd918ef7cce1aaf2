#include "services/transfer/disk/trash_admin.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "lib/base/memory.h"
#include "lib/base/text.h"
#include "lib/os/disk.h"
#include "lib/os/stat.h"
#include "services/transfer/disk/path.h"
#include "services/transfer/disk/path_lock.h"
#include "services/transfer/disk/sidecar.h"
#include "services/transfer/disk/trash.h"
#include "services/transfer/disk/trash_store.h"

#define PAGE_VERSIONS 4096   /* as in the message */
#define PAGE_BYTES (1 << 20) /* of paths in one answer */

/* The versions that a request means. */
struct selection {
    const struct share_query *query;
    const struct msg_trash_query *request;
    struct share_status *shares;
    size_t share_count;
    struct trash_batches batches;
    const char *path; /* absolute; "/" for all */
};

static void find_all(struct selection *selection)
{
    selection->shares = share_survey(selection->query, &selection->share_count);
    for (size_t i = 0; i < selection->share_count; i++) {
        if (!selection->shares[i].problem)
            trash_store_adopt(selection->shares[i].path);
    }
    trash_store_list(&selection->batches, selection->query->arena);
}

bool trash_empty(const struct share_query *query, struct msg_trash_emptied *out,
                 struct error *error)
{
    struct selection all = {.query = query};
    struct trash_amount removed;
    find_all(&all);
    bool ok = trash_store_remove(&all.batches, TRASH_EVERYTHING, &removed, error);
    *out = (struct msg_trash_emptied){removed.files, removed.bytes};
    log_info("emptied the trash: %" PRIu64 " files, %s", out->files, text_bytes(out->bytes).text);
    return ok && (!all.batches.stalled.count ||
                  error_fail(error, CAUSE_TIMED_OUT,
                             "the trash in %s does not answer; the rest was emptied",
                             all.batches.stalled.items[0]));
}

void trash_expire(const struct share_query *query)
{
    struct selection all = {.query = query};
    struct trash_amount removed;
    struct error error;
    /* A batch's time is that of its first version. */
    uint64_t now = trash_store_now(), keep = (query->config->keep_trash + 1) * 1000000;
    find_all(&all);
    if (!trash_store_remove(&all.batches, now > keep ? now - keep : 0, &removed, &error))
        log_warn("%s", error.text);
    if (removed.files)
        log_info("removed %" PRIu64 " files (%s) from the trash, as keep_trash has passed",
                 removed.files, text_bytes(removed.bytes).text);
}

static bool select_path(struct selection *selection, struct error *error)
{
    struct arena *arena = selection->query->arena;
    const char *typed = selection->request->path;
    const char *path = path_tidy(typed + strspn(typed, "/"), arena, error);
    if (!path)
        return false;
    find_all(selection);
    selection->path = arena_format(arena, "/%s", path);
    if (*typed == '/' || !*path)
        return true;
    size_t length = strcspn(path, "/");
    for (size_t i = 0; i < selection->share_count; i++) {
        const struct share_status *share = &selection->shares[i];
        if (strlen(share->name) != length || strncasecmp(share->name, path, length) != 0)
            continue;
        bool at_top = !share->path[1] && path[length];
        selection->path = arena_format(arena, "%s%s", at_top ? "" : share->path, path + length);
        return !share->problem || error_fail(error, CAUSE_NO_VOLUME, "%s", share->problem);
    }
    if (memchr(path, ':', length))
        error_set(error, FAULT_USAGE,
                  "a peer's trash cannot be reached from here; run this on %.*s, without '%.*s:'",
                  (int)strcspn(path, ":"), path, (int)strcspn(path, ":"), path);
    else
        error_set(error, FAULT_USAGE,
                  "'%s' must begin with `inbox` or a share's name, as in inbox/%s", typed, path);
    return error_because(error, CAUSE_NO_SHARE);
}

static bool may_hold(const struct selection *selection, const struct trash_batch *batch)
{
    uint64_t id;
    return (!*selection->request->id ||
            (text_number(selection->request->id, 0, UINT64_MAX, &id) && id == batch->time)) &&
           (path_beneath(selection->path, batch->holder) ||
            path_beneath(batch->holder, selection->path));
}

/* By the innermost share that holds it. */
static const char *shown_path(const struct selection *selection, const char *path)
{
    const char *name = NULL, *rest = path;
    for (size_t i = 0; i < selection->share_count; i++) {
        const char *beneath = path_beneath(path, selection->shares[i].path);
        if (beneath && beneath > rest) {
            name = selection->shares[i].name;
            rest = beneath;
        }
    }
    return name ? arena_format(selection->query->arena, "%s/%s", name, rest)
                : arena_text(selection->query->arena, path);
}

static struct msg_trash_version describe(const struct selection *selection,
                                         const struct trash_version *version)
{
    uint64_t replaced = version->batch->time / 1000000, keep = selection->query->config->keep_trash;
    if (version->batch->protected && keep < TRASH_PROTECTED_SECONDS)
        keep = TRASH_PROTECTED_SECONDS;
    return (struct msg_trash_version){
        .path = shown_path(selection, version->path),
        .id = arena_format(selection->query->arena, "%" PRIu64, version->batch->time),
        .type = S_ISLNK(version->status.st_mode) ? "link" : "file",
        .size = (uint64_t)version->status.st_size,
        .mtime = version->status.st_mtime,
        .peer = version->batch->peer,
        .replaced = replaced,
        .expires = replaced + keep};
}

struct listing {
    struct selection selection;
    struct msg_trash_versions *out;
    uint64_t skip;
    size_t bytes;
};

static bool list_version(void *context, const struct trash_version *version)
{
    struct listing *listing = context;
    struct msg_trash_versions *out = listing->out;
    if (!path_beneath(version->path, listing->selection.path))
        return true;
    if (out->versions.count == PAGE_VERSIONS || listing->bytes > PAGE_BYTES)
        return false;
    if (out->skip++ >= listing->skip) {
        out->versions.items[out->versions.count++] = describe(&listing->selection, version);
        listing->bytes += strlen(version->path);
    }
    return true;
}

bool trash_list(const struct share_query *query, const struct msg_trash_query *request,
                struct msg_trash_versions *out, struct error *error)
{
    struct listing listing = {.selection = {.query = query, .request = request}, .out = out};
    const struct trash_batches *batches = &listing.selection.batches;
    if (!select_path(&listing.selection, error))
        return false;
    *out = (struct msg_trash_versions){.stalled = batches->stalled};
    out->versions.items = arena_alloc(query->arena, PAGE_VERSIONS * sizeof *out->versions.items);
    for (size_t i = 0; i < batches->count; i++) {
        const struct trash_batch *batch = &batches->items[i];
        if (batch->time < request->from || !may_hold(&listing.selection, batch))
            continue;
        /* One job's batches on several volumes have one time, and are counted together. */
        if (out->from != batch->time)
            out->skip = 0;
        out->from = batch->time;
        listing.skip = batch->time == request->from ? request->skip : 0;
        if (!trash_batch_visit(batch, list_version, &listing))
            return true;
    }
    out->from = out->skip = 0;
    return true;
}

struct restoring {
    struct selection selection;
    struct msg_trash_restored *out;
    void *done;           /* a tsearch tree of paths, as older versions of those are passed over */
    struct folder folder; /* beneath the holder of the batch in hand */
    struct trash *trash;
    struct error error;
};

static bool move_back(const struct trash_version *version, int folder, bool replace,
                      struct error *error)
{
    const char *name = version->name;
    bool linked = !replace && linkat(version->folder, name, folder, name, 0) == 0;
    if (!linked &&
        ((!replace && errno == EEXIST) || renameat(version->folder, name, folder, name) < 0))
        return error_system(error, "cannot move it out of the trash");
    bool synced = disk_sync(folder) || (errno == EBADF && disk_sync_volume(version->folder));
    /* A rename onto another name of the same file leaves both, too. */
    if (synced)
        unlinkat(version->folder, name, 0);
    return true;
}

/* With no `version`, it only puts what is there in the trash. */
static bool restore_entry(struct restoring *self, const struct trash_version *version, int folder,
                          const char *path, bool *displaced, struct error *error)
{
    struct trash_entry entry = {0};
    bool ok = trash_take(self->trash, &entry, folder, path, NULL, error);
    if (ok && version)
        ok = move_back(version, folder, trash_entry_has_name(&entry), error);
    else if (ok && trash_entry_has_name(&entry))
        unlinkat(folder, path_leaf(path), 0);
    trash_finish(self->trash, &entry, folder, path, ok);
    *displaced = ok && entry.state != TRASH_ABSENT;
    return ok;
}

static int compare_paths(const void *a, const void *b)
{
    return strcmp(a, b);
}

/* A file's sidecar comes back with it. If it had none, one that was written with the file in its
 * place, and so has the time of that `newer` one, goes to the trash. */
static bool restore_sidecar(struct restoring *self, const struct trash_version *version, int folder,
                            const struct stat *newer, struct error *error)
{
    char *made = sidecar_path(version->path);
    struct trash_version sidecar = *version;
    sidecar.path = arena_text(self->selection.query->arena, made);
    sidecar.name = path_leaf(sidecar.path);
    free(made);
    struct stat status;
    bool displaced,
        kept = sidecar_read(version->folder, version->name, NULL, NULL) == SIDECAR_FOUND;
    bool stale = !kept && sidecar_is_attached(folder, sidecar.name, NULL) &&
                 fstatat(folder, sidecar.name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
                 status.st_mtime == newer->st_mtime &&
                 stat_modified(&status).tv_nsec == stat_modified(newer).tv_nsec;
    if ((!kept && !stale) || tfind(sidecar.path, &self->done, compare_paths))
        return true;
    tsearch(sidecar.path, &self->done, compare_paths);
    return restore_entry(self, kept ? &sidecar : NULL, folder,
                         path_beneath(sidecar.path, version->batch->holder), &displaced, error);
}

static bool restore_one(struct restoring *self, const struct trash_version *version,
                        struct error *error)
{
    const char *path = path_beneath(version->path, version->batch->holder), *leaf;
    int folder = folder_enter(&self->folder, path, &leaf, error);
    if (folder < 0)
        return false;
    struct path_lock *lock =
        path_lock_take(self->folder.device, self->folder.inode, path_temporary(leaf).name, NULL);
    if (!lock)
        return error_fail(error, CAUSE_LOCKED, "a job is writing it; wait for it, or cancel it");
    struct stat status = {0};
    bool displaced = false;
    /* A job replaces files in a read-only folder of its own user's, so this must too. */
    struct stat locked;
    bool unlocked = fstat(folder, &locked) == 0 && !(locked.st_mode & S_IWUSR) &&
                    fchmod(folder, (locked.st_mode & 07777) | S_IWUSR) == 0;
    bool ok = fstatat(folder, leaf, &status, AT_SYMLINK_NOFOLLOW) < 0 || !S_ISDIR(status.st_mode) ||
              error_fail(error, CAUSE_WRONG_TYPE, "a folder is in its place; move that away");
    ok = ok && restore_entry(self, version, folder, path, &displaced, error) &&
         restore_sidecar(self, version, folder, &status, error);
    trash_settle(self->trash);
    if (unlocked)
        fchmod(folder, locked.st_mode & 07777);
    path_lock_release(lock);
    self->out->displaced += displaced;
    return ok;
}

static bool restore_version(void *context, const struct trash_version *version)
{
    struct restoring *self = context;
    if (!path_beneath(version->path, self->selection.path) ||
        tfind(version->path, &self->done, compare_paths))
        return true;
    tsearch(arena_text(self->selection.query->arena, version->path), &self->done, compare_paths);
    struct error error;
    if (restore_one(self, version, &error)) {
        if (!self->out->files++)
            self->out->first = describe(&self->selection, version);
    } else if (!self->error.fault) {
        self->error = error;
        error_prepend(&self->error, "cannot restore %s",
                      shown_path(&self->selection, version->path));
    }
    /* A file has one newest version; a folder's may be spread over all batches. */
    return strcmp(version->path, self->selection.path) != 0;
}

/* False if there is no more to look for. */
static bool restore_from(struct restoring *self, const struct trash_batch *batch)
{
    int holder = open(batch->holder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (holder < 0 && (holder = disk_open_for_search(batch->holder)) < 0)
        return error_system(&self->error, "cannot open %s", batch->holder);
    folder_init(&self->folder, holder);
    /* The mode of a folder that has gone is not known, and it may have been private. */
    self->folder.make_mode = 0700;
    self->folder.sync_made = self->folder.keeps_modes = self->folder.spares_trash = true;
    self->trash = trash_new(holder, batch->holder, "", self->selection.query->config->name, false);
    uint64_t before = self->out->files;
    bool more = trash_batch_visit(batch, restore_version, self);
    if (self->out->files > before)
        trash_batch_prune(batch);
    trash_free(self->trash);
    folder_free(&self->folder);
    close(holder);
    return more;
}

bool trash_restore(const struct share_query *query, const struct msg_trash_query *request,
                   struct msg_trash_restored *out, struct error *error)
{
    struct restoring self = {.selection = {.query = query, .request = request}, .out = out};
    const struct trash_batches *batches = &self.selection.batches;
    *out = (struct msg_trash_restored){0};
    if (!select_path(&self.selection, error))
        return false;
    if (!self.selection.path[1])
        return error_set(error, FAULT_USAGE,
                         "name what to restore, as `fourwire trash ls` shows it");
    for (size_t i = 0; i < batches->stalled.count; i++) {
        const char *holder = batches->stalled.items[i];
        if (path_beneath(self.selection.path, holder) || path_beneath(holder, self.selection.path))
            return error_fail(error, CAUSE_TIMED_OUT, "the trash in %s does not answer", holder);
    }
    for (size_t i = batches->count; i--;) {
        if (may_hold(&self.selection, &batches->items[i]) &&
            !restore_from(&self, &batches->items[i]))
            break;
    }
    memory_free_tree(&self.done);
    if (out->files)
        log_info("restored %s from the trash", request->path);
    *error = self.error;
    if (error->fault && out->files)
        error_prepend(error, "%" PRIu64 " were restored, but not all", out->files);
    else if (!error->fault && !out->files)
        return error_fail(error, CAUSE_NOT_FOUND,
                          "the trash has no %sversion of %s; see `fourwire trash ls`",
                          *request->id ? "such " : "", request->path);
    return !error->fault;
}
