#include "services/transfer/offload/card.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/memory.h"
#include "services/transfer/disk/path.h"
#include "services/transfer/job/job_events.h"
#include "services/transfer/mhl/list_writer.h"

#define LEFT_OUT_MAX 8

static bool on_tick(struct observer *observer, struct error *error)
{
    return !job_is_stopped(observer->context, error);
}

static void on_note(struct observer *observer, const struct msg_job_note *note)
{
    job_events_tell(observer->context, note);
}

static void tell(const struct card *card, const struct card_source *source, const char *path,
                 enum note_kind kind, const struct error *why)
{
    struct arena arena = {0};
    job_events_tell(
        card->job, &(struct msg_job_note){
                       .kind = job_note_kind_name(kind),
                       .path = arena_format(&arena, "%.4095s",
                                            history_join(&arena, source ? source->name : "", path)),
                       .reason = why->text,
                       .cause = why->cause});
    arena_free(&arena);
}

static void warn(const struct card *card, const struct card_source *source, const char *path,
                 const char *reason)
{
    struct error why;
    error_fail(&why, CAUSE_OTHER, "%s", reason);
    tell(card, source, path, NOTE_WARNING, &why);
}

void card_doubt(struct card *card, const struct card_source *source, const char *path,
                const struct error *why, bool incomplete)
{
    tell(card, source, path, NOTE_ERROR, why);
    pthread_mutex_lock(&card->lock);
    card->incomplete = card->incomplete || incomplete;
    if (!card->doubts++ || why->cause == CAUSE_NO_VOLUME) {
        const char *name = source ? source->name : "";
        card->doubt = *why;
        if (*name || *path)
            error_wrap(&card->doubt, "%s%s%.300s", name, *name && *path ? "/" : "", path);
    }
    pthread_mutex_unlock(&card->lock);
}

struct inventory_entry *card_find(const struct card *card, const char *path,
                                  struct card_source **source)
{
    for (*source = card->sources; *source < card->sources + card->count; ++*source) {
        const char *rest = *(*source)->name ? path_beneath(path, (*source)->name) : path;
        struct inventory_entry *entry = rest ? inventory_find(&(*source)->inventory, rest) : NULL;
        if (entry)
            return entry;
    }
    *source = NULL;
    return NULL;
}

void card_set_hashes(struct card *card, struct card_source *source, struct inventory_entry *entry,
                     const uint8_t *bytes)
{
    struct hashes hashes = {source->kinds, bytes};
    pthread_mutex_lock(&card->lock);
    bool differs = entry->hashes.kinds && !hash_agree(entry->hashes, hashes);
    if (!entry->hashes.kinds) {
        hashes.bytes =
            (uint8_t *)arena_copy(&source->inventory.arena, bytes, hash_size(hashes.kinds));
        entry->hashes = hashes;
    }
    pthread_mutex_unlock(&card->lock);
    struct error why;
    if (differs &&
        !error_fail(&why, CAUSE_CORRUPT,
                    "a second reading gave other bytes, so its copies may be wrong; offload it "
                    "again through another reader, with --as NAME"))
        card_doubt(card, source, entry->path, &why, true);
}

static struct hashes last_generation(const struct card_source *source, const char *chain)
{
    size_t length = (size_t)(path_leaf(chain) - chain) - strlen("ascmhl/");
    char *folder = memory_format("%.*s", (int)(length ? length - 1 : 0), chain);
    const struct history_scope *scope = history_scope_at(&source->history, folder);
    free(folder);
    return scope && scope->last ? (struct hashes){1U << HASH_C4, scope->last->c4}
                                : (struct hashes){0};
}

bool card_list(struct card *card, const struct card_source *source, struct folder_call *call,
               struct error *error)
{
    bool ok = true, examines = call->action == ACTION_EXAMINE;
    call->question =
        (struct msg_folder_question){source->name, source->keeps_no_history ? 0 : source->kinds};
    pthread_mutex_lock(&card->lock);
    for (size_t i = 0; ok && i < source->inventory.count; i++) {
        struct inventory_entry entry = source->inventory.entries[i];
        if (examines)
            entry.hashes = history_is_chain(entry.path) ? last_generation(source, entry.path)
                                                        : (struct hashes){0};
        if (examines && entry.type == INVENTORY_UNREADABLE)
            entry.type = INVENTORY_FOLDER;
        if (entry.type <= INVENTORY_LINK)
            ok = inventory_add(&call->entries, entry, error);
    }
    pthread_mutex_unlock(&card->lock);
    return ok;
}

/* Only root may look into these. What can be read of them is copied, as it may be footage. */
static bool is_closed_system_folder(const struct inventory_entry *entry)
{
    return entry->type == INVENTORY_UNREADABLE &&
           (entry->number == EACCES || entry->number == EPERM) &&
           (strcmp(entry->path, ".Trashes") == 0 || strcmp(entry->path, "lost+found") == 0);
}

static bool gone(const struct card_source *source, struct error *error)
{
    return error_fail(error, CAUSE_NO_VOLUME,
                      "%.400s is gone; put the card back, and run the same command again",
                      source->path);
}

bool card_scan(const struct card *card, const struct card_source *source, struct inventory *out,
               struct error *error)
{
    struct stat status;
    struct folder folder;
    struct observer observer = card->observer;
    int root = open(source->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    folder_init(&folder, root);
    bool ok =
        root >= 0 && fstat(root, &status) == 0 && status.st_dev == source->device
            ? inventory_scan(out, &folder, *source->name ? NULL : &source->files, &observer, error)
            : gone(source, error);
    folder_free(&folder);
    if (root >= 0)
        close(root);
    for (size_t i = 0; ok && i < out->count; i++) {
        if (is_closed_system_folder(&out->entries[i]))
            out->entries[i].type = INVENTORY_SYSTEM;
    }
    return ok;
}

bool card_is_gone(struct card *card)
{
    for (size_t i = 0; i < card->count; i++) {
        struct stat status;
        struct error why;
        if (stat(card->sources[i].path, &status) == 0 && status.st_dev == card->sources[i].device)
            continue;
        bool told = atomic_exchange(&card->gone, true);
        if (!told && !gone(&card->sources[i], &why))
            card_doubt(card, NULL, "", &why, true);
        return true;
    }
    return false;
}

static bool open_source(struct card *card, struct card_source *source, const char *path,
                        struct error *error)
{
    char real[PATH_MAX];
    struct stat status;
    source->root = realpath(path, real) ? open(real, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (source->root < 0 || fstat(source->root, &status) < 0)
        return error_system(error, "cannot read %.400s", path);
    source->path = arena_text(&card->arena, real);
    source->device = status.st_dev;
    if (!folder_call_describe(real, &source->storage, &source->place, &card->arena, error))
        return error_wrap(error, "%.400s", path);
    source->is_card = source->storage.card_like || (*source->name && source->storage.whole &&
                                                    strcmp(real, source->storage.mount_point) == 0);
    return true;
}

static bool add_file(struct card *card, const char *path, struct error *error)
{
    const struct strings *typed = &card->job->request.local;
    size_t length = (size_t)(path_leaf(path) - path);
    struct card_source *source = card->sources;
    if (*card->job->request.name)
        return error_set(error, FAULT_USAGE,
                         "--as names the copy of a folder, but %.400s is a file", path);
    while (source < card->sources + card->count && *source->name)
        source++;
    if (source == card->sources + card->count) {
        card->count++;
        source->name = "";
        source->files.items =
            (const char **)arena_alloc(&card->arena, typed->count * sizeof(char *));
        if (!open_source(card, source, arena_copy(&card->arena, path, length), error))
            return false;
    } else {
        const char *first = source->files.items[0];
        if ((size_t)(path_leaf(first) - first) != length || strncmp(first, path, length) != 0)
            return error_set(error, FAULT_USAGE,
                             "sources that are files must all be in one folder");
    }
    source->files.items[source->files.count++] = path;
    return true;
}

static bool add_source(struct card *card, const char *path, struct error *error)
{
    const struct msg_job_request *request = &card->job->request;
    struct stat status;
    if (*path != '/' || !*path_leaf(path))
        return error_set(error, FAULT_USAGE, "cannot offload '%.400s': name what is in it", path);
    if (lstat(path, &status) < 0)
        return error_system(error, "cannot find %.400s", path);
    if (S_ISLNK(status.st_mode))
        return error_set(error, FAULT_USAGE,
                         "%.400s is a link; end it with a slash for the folder that it leads to",
                         path);
    if (card->count == CARD_FOLDERS_MAX)
        return error_set(error, FAULT_USAGE,
                         "over the limit of %d sources; offload the folder that holds them",
                         CARD_FOLDERS_MAX);
    if (!S_ISDIR(status.st_mode))
        return add_file(card, path, error);
    struct card_source *source = &card->sources[card->count++];
    source->name = *request->name ? request->name : path_leaf(path);
    return open_source(card, source, path, error);
}

static int compare_leaves(const void *a, const void *b)
{
    return strcmp(path_leaf(*(const char *const *)a), path_leaf(*(const char *const *)b));
}

static bool check_names(struct card *card, struct error *error)
{
    const struct msg_job_request *request = &card->job->request;
    size_t count = request->local.count;
    if (!count || (*request->name && count > 1))
        return error_set(error, FAULT_USAGE, "%s",
                         count ? "--as takes one source at a time" : "name a source");
    if (*request->name && (strchr(request->name, '/') || !path_check(request->name, error)))
        return error_set(error, FAULT_USAGE,
                         "--as needs a plain name for the copy's folder, not '%s'", request->name);
    const char **sorted = (const char **)arena_copy(
        &card->arena, (const void *)request->local.items, count * sizeof *sorted);
    qsort((void *)sorted, count, sizeof *sorted, compare_leaves);
    for (size_t i = 1; i < count; i++) {
        if (compare_leaves((const void *)&sorted[i - 1], (const void *)&sorted[i]) == 0)
            return error_set(
                error, FAULT_USAGE,
                "two sources are named '%s'; offload one at a time, and the second with --as NAME",
                path_leaf(sorted[i]));
    }
    return true;
}

static void leave_out(struct card *card, const struct card_source *source, const char *name)
{
    const char *glob = arena_format(&card->arena, "/%s/", name);
    warn(card, source, name, "left out: it is the operating system's, not the camera's");
    for (size_t i = 0; i < card->left_out.count; i++) {
        if (strcmp(card->left_out.items[i], glob) == 0)
            return;
    }
    if (card->left_out.count < LEFT_OUT_MAX)
        card->left_out.items[card->left_out.count++] = glob;
}

static void judge_entry(struct card *card, const struct card_source *source,
                        struct inventory_entry *entry)
{
    struct error why = {0};
    const char *refusal = list_writer_refusal(path_leaf(entry->path));
    card->files += entry->type == INVENTORY_FILE;
    card->bytes += entry->size;
    if (entry->type == INVENTORY_SYSTEM)
        leave_out(card, source, entry->path);
    else if (entry->type == INVENTORY_LINK)
        warn(card, source, entry->path,
             "it is a link: what it leads to is not copied, and no hash list can hold it");
    else if (entry->type == INVENTORY_UNREADABLE)
        error_format(&why, FAULT_FAILED, entry->number, "cannot read it");
    else if (entry->type == INVENTORY_SPECIAL)
        error_fail(&why, CAUSE_WRONG_TYPE,
                   "it is a FIFO, a socket or a device, which cannot be copied");
    else if (entry->type == INVENTORY_RESERVED)
        error_fail(&why, CAUSE_BAD_NAME,
                   "it is a partial file or a trash of Fourwire's, which is never copied");
    else if (refusal)
        error_fail(&why, CAUSE_BAD_NAME,
                   "its name %s, so a hash list, which is XML, cannot hold it", refusal);
    entry->flagged = entry->type == INVENTORY_UNREADABLE;
    if (why.fault)
        card_doubt(card, source, entry->path, &why, entry->type > INVENTORY_LINK);
}

/* The footage is copied even so, with the history as it is. */
static bool load_history(struct card *card, struct card_source *source, struct error *error)
{
    struct folder folder;
    struct observer observer = card->observer;
    folder_init(&folder, source->root);
    source->keeps_no_history = !history_load(
        &source->history,
        &(struct history_source){&folder, &source->inventory, .observer = &observer}, error);
    folder_free(&folder);
    if (source->keeps_no_history)
        history_free(&source->history);
    if (source->keeps_no_history && !observer.stopped)
        card_doubt(card, source, "", error, false);
    source->kinds = 1U << card->kind | (source->history.kinds & HASH_ASC_KINDS);
    return !observer.stopped && hash_check_allowed(source->kinds, error);
}

static bool take_stock(struct card *card, struct card_source *source, struct error *error)
{
    for (size_t i = 0; i < source->files.count; i++)
        source->files.items[i] = path_leaf(source->files.items[i]);
    if (!card_scan(card, source, &source->inventory, error))
        return error_wrap(error, "%.400s", source->path);
    uint64_t files = card->files, doubts = card->doubts;
    for (size_t i = 0; i < source->inventory.count; i++)
        judge_entry(card, source, &source->inventory.entries[i]);
    /* A camera makes folders that stay empty, but then the card is there. */
    bool inside_card =
        source->storage.card_like && strcmp(source->path, source->storage.mount_point) != 0;
    if (card->files == files && card->doubts == doubts && !(inside_card && card->count > 1))
        return error_fail(error, CAUSE_NOT_FOUND,
                          "there is no file in %.400s; is the card mounted there?", source->path);
    return load_history(card, source, error);
}

bool card_open(struct card *card, struct job *job, struct error *error)
{
    const struct msg_job_request *request = &job->request;
    *card =
        (struct card){.job = job, .observer = {.tick = on_tick, .note = on_note, .context = job}};
    pthread_mutex_init(&card->lock, NULL);
    card->kind = *request->offload.hash ? hash_named(request->offload.hash) : HASH_XXH128;
    card->sources = arena_alloc(&card->arena, CARD_FOLDERS_MAX * sizeof *card->sources);
    card->left_out.items = (const char **)arena_alloc(&card->arena, LEFT_OUT_MAX * sizeof(char *));
    if (!(HASH_ASC_KINDS & 1U << card->kind))
        return error_set(error, FAULT_USAGE,
                         "--hash takes xxh128, xxh64, xxh3, md5, sha1 or c4, not '%s'",
                         request->offload.hash);
    bool ok = check_names(card, error);
    for (size_t i = 0; ok && i < request->local.count; i++)
        ok = add_source(card, request->local.items[i], error);
    for (size_t i = 0; ok && i < card->count; i++)
        ok = take_stock(card, &card->sources[i], error);
    return ok && (card->files || error_fail(error, CAUSE_NOT_FOUND, "there is no file to copy"));
}

void card_close(struct card *card)
{
    for (size_t i = 0; i < card->count; i++) {
        if (card->sources[i].root >= 0)
            close(card->sources[i].root);
        history_free(&card->sources[i].history);
        inventory_free(&card->sources[i].inventory);
    }
    arena_free(&card->arena);
    pthread_mutex_destroy(&card->lock);
}
