#include "services/transfer/mhl/folder_call.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/os/disk.h"
#include "lib/os/machine.h"
#include "proto/digest.h"
#include "services/transfer/disk/path.h"
#include "services/transfer/disk/path_lock.h"
#include "services/transfer/disk/share.h"
#include "services/transfer/mhl/copy_check.h"
#include "services/transfer/mhl/generation.h"
#include "services/transfer/mhl/limits.h"
#include "services/transfer/mhl/verify.h"

/* The folder that a call is about. */
struct place {
    struct share share;
    const char *destination; /* absolute: the call's path */
    const char *path;        /* and the folder itself, which may have a name in that */
    const char *existing;    /* as much of it as exists */
    struct folder folder;    /* its root is -1 if it is missing */
    struct provenance provenance;
};

static struct digest digest_text(const char *text)
{
    return digest_of(text, strlen(text));
}

bool folder_call_describe(const char *real, struct backing *storage, struct msg_folder_answer *out,
                          struct arena *arena, struct error *error)
{
    char boot[MACHINE_BOOT_ID_LENGTH + 1];
    struct stat status;
    if (!machine_boot_id(boot, error))
        return false;
    if (stat(real, &status) < 0 || !backing_describe(real, storage, arena))
        return error_system(error, "cannot tell which device it is on");
    out->device =
        digest_text(arena_format(arena, "%s %s", storage->remote ? "" : boot, storage->device));
    out->volume =
        digest_text(arena_format(arena, "%s %llu", boot, (unsigned long long)status.st_dev));
    out->inode = (struct digest){0};
    digest_add_chunk(&out->inode, status.st_ino, 0, out->volume);
    out->in_memory = storage->in_memory;
    out->mac = disk_is_mac();
    return true;
}

/* The user's own path may lead through links, as far as it exists. */
static bool open_local(struct folder_call *call, struct share *share, struct error *error)
{
    char real[PATH_MAX], *existing = arena_text(&call->arena, call->path);
    if (*existing != '/')
        return error_set(error, FAULT_USAGE, "'%.400s' is not an absolute path", existing);
    while (!realpath(*existing ? existing : "/", real)) {
        if (errno != ENOENT || !*existing)
            return error_system(error, "cannot open it");
        *strrchr(existing, '/') = '\0';
    }
    const char *rest = call->path + strlen(existing);
    share->path = arena_text(&call->arena, real);
    share->rest = path_tidy(rest + strspn(rest, "/"), &call->arena, error);
    if (!share->rest)
        return false;
    share->root = open(real, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (share->root < 0 && errno == EACCES)
        share->root = disk_open_for_search(real);
    return share->root >= 0 || error_system(error, "cannot open it");
}

static bool open_top(struct folder_call *call, struct share *share, struct error *error)
{
    const struct job *job = call->job;
    if (!job->accepted)
        return open_local(call, share, error);
    struct share_query query = {job->ctx->home, job->config, job->request.peer, &call->arena};
    return share_open(&query, call->action == ACTION_VERIFY ? SHARE_READ : SHARE_WRITE, call->path,
                      share, error);
}

/* Only an examination goes on without the folder. */
static bool enter(struct folder_call *call, struct place *place, struct error *error)
{
    struct folder top;
    char *rest = history_join(&call->arena, place->share.rest, call->question.name);
    place->destination = history_join(&call->arena, place->share.path, place->share.rest);
    place->path = history_join(&call->arena, place->share.path, rest);
    folder_init(&top, place->share.root);
    top.access = place->share.access.rules ? &place->share.access : NULL;
    int fd = folder_enter_all(&top, rest, error), root = -1;
    bool ok = fd >= 0 || (call->action == ACTION_EXAMINE && error->cause == CAUSE_NOT_FOUND);
    if (fd >= 0) {
        root = fcntl(fd, F_DUPFD_CLOEXEC, 0);
        ok = root >= 0 || error_system(error, "cannot open it");
    }
    while (ok && fd < 0 && *rest) {
        rest[path_leaf(rest) - rest - (path_leaf(rest) != rest)] = '\0';
        fd = folder_enter_all(&top, rest, error);
    }
    place->existing = history_join(&call->arena, place->share.path, rest);
    folder_init(&place->folder, root);
    place->folder.access = top.access;
    folder_free(&top);
    return ok;
}

static struct copy_check check_of(struct folder_call *call, struct place *place)
{
    return (struct copy_check){.job = call->job,
                               .folder = &place->folder,
                               .path = place->path,
                               .name = call->question.name,
                               .provenance = place->share.is_inbox ? &place->provenance : NULL,
                               .card = &call->entries,
                               .observer = call->observer};
}

static bool examine(struct folder_call *call, struct place *place, struct error *error)
{
    struct backing storage;
    struct msg_folder_answer *answer = &call->answer;
    if (!folder_call_describe(place->existing, &storage, answer, &call->arena, error))
        return false;
    digest_add_chunk(&answer->folder, answer->volume.low, answer->volume.high,
                     digest_text(place->destination));
    if (place->folder.root < 0) {
        answer->inode = (struct digest){0};
        return true;
    }
    struct copy_check check = check_of(call, place);
    bool ok = copy_check_before(&check, answer, &call->arena, error);
    inventory_free(&check.found);
    return ok;
}

static bool add_generation(struct folder_call *call, struct place *place,
                           const struct inventory *found, struct error *error)
{
    struct history history = {0};
    struct history_source source = {&place->folder, found, call->observer, .forgives_chain = true};
    struct generation generation = {.folder = &place->folder,
                                    .name = path_leaf(place->path),
                                    .host = call->job->config->name,
                                    .mode = 0666 & ~call->job->ctx->umask,
                                    .history = &history,
                                    .inventory = &call->entries,
                                    .kinds = (unsigned)call->question.kinds,
                                    .partial = !*call->question.name,
                                    .observer = call->observer};
    bool ok = history_load(&history, &source, error);
    place->folder.make_mode = 0777;
    place->folder.sync_made = true;
    ok = ok && generation_write(&generation, error);
    history_free(&history);
    return ok;
}

/* The copy of a folder that nobody may write in is one too, but its history must go there. */
static bool add_generation_unlocked(struct folder_call *call, struct place *place,
                                    const struct stat *status, const struct inventory *found,
                                    struct error *error)
{
    int root = place->folder.root;
    bool unlocked = *call->question.name && !(status->st_mode & S_IWUSR) &&
                    fchmod(root, (status->st_mode & 07777) | S_IWUSR) == 0;
    bool ok = add_generation(call, place, found, error);
    if (unlocked)
        fchmod(root, status->st_mode & 07777);
    return ok;
}

static bool record(struct folder_call *call, struct place *place, struct error *error)
{
    struct stat status;
    for (size_t i = 0; i < call->entries.count; i++) {
        unsigned kinds = call->entries.entries[i].hashes.kinds;
        if (kinds && call->question.kinds & ~kinds)
            return error_fail(error, CAUSE_PROTOCOL, "a file lacks a hash that the history needs");
    }
    if (fstat(place->folder.root, &status) < 0)
        return error_system(error, "cannot look at it");
    struct path_lock *lock = path_lock_take(status.st_dev, status.st_ino, MHL_FOLDER, NULL);
    if (!lock)
        return error_fail(error, CAUSE_LOCKED, "another job is writing its history");
    struct copy_check check = check_of(call, place);
    bool ok = copy_check_after(&check, error) &&
              (!call->question.kinds ||
               add_generation_unlocked(call, place, &status, &check.found, error));
    inventory_free(&check.found);
    path_lock_release(lock);
    return ok;
}

static bool run(struct folder_call *call, struct place *place, struct error *error)
{
    if (call->action == ACTION_EXAMINE)
        return examine(call, place, error);
    if (call->action == ACTION_RECORD)
        return record(call, place, error);
    return verify_run(&(struct verify){&place->folder, path_leaf(place->path),
                                       call->entries.count ? &call->entries : NULL, call->observer},
                      error);
}

static bool check_question(const struct folder_call *call, struct error *error)
{
    const char *name = call->question.name;
    if (strchr(name, '/'))
        return error_fail(error, CAUSE_BAD_NAME, "the name of a copy cannot have a slash");
    if (*name && !path_check(name, error))
        return false;
    if (call->action != ACTION_VERIFY)
        return inventory_check(&call->entries, error);
    for (size_t i = 0; i < call->entries.count; i++) {
        if (!path_check(call->entries.entries[i].path, error))
            return false;
    }
    return true;
}

bool folder_call_run(struct folder_call *call, struct error *error)
{
    struct place place = {.share.root = -1};
    if (!check_question(call, error) || !open_top(call, &place.share, error))
        return false;
    bool ok = enter(call, &place, error);
    place.provenance =
        (struct provenance){call->job->ctx->home, place.destination, call->job->tls_sha256,
                            .lock = PTHREAD_MUTEX_INITIALIZER};
    ok = ok && run(call, &place, error);
    provenance_free(&place.provenance);
    if (place.folder.root >= 0)
        close(place.folder.root);
    folder_free(&place.folder);
    close(place.share.root);
    return ok;
}

void folder_call_free(struct folder_call *call)
{
    inventory_free(&call->entries);
    arena_free(&call->arena);
}
