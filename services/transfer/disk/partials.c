#include "services/transfer/disk/partials.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "lib/os/disk.h"
#include "services/transfer/common/ranges.h"
#include "services/transfer/disk/journal.h"
#include "services/transfer/disk/path.h"
#include "services/transfer/disk/path_lock.h"
#include "services/transfer/disk/share.h"

#define LISTED_MAX 4096
#define LISTED_PATH_MAX ((size_t)2 * LIMIT_PATH)

struct stalled {
    struct stalled *next;
    const char *path;
};

struct sweep {
    struct context *ctx;
    uint64_t keep; /* seconds */
    enum partials_task task;
    struct msg_partials *out;
    struct arena *arena;
    struct arena scratch;
    struct stalled *stalled;
    /* Of the current journal. */
    struct msg_partial found;
    bool remove;
    size_t count;
};

/* A later job may have given the folder its read-only mode. */
static void remove_from(int folder, const char *name)
{
    struct stat status;
    if (unlinkat(folder, name, 0) == 0 || errno != EACCES || fstat(folder, &status) < 0 ||
        fchmodat(folder, ".", (status.st_mode & 07777) | S_IWUSR, 0) < 0)
        return;
    unlinkat(folder, name, 0);
    (void)!fchmodat(folder, ".", status.st_mode & 07777, 0);
}

/* Counts a temporary file, and removes it if the sweep says so. False if a job has it. */
static bool visit_temporary(struct sweep *sweep, int folder, const char *name)
{
    struct stat status;
    if (fstat(folder, &status) < 0 || path_lock_is_active(status.st_dev, status.st_ino, name))
        return false;
    struct path_lock *path_lock = NULL;
    if (sweep->remove && !(path_lock = path_lock_take(status.st_dev, status.st_ino, name, NULL)))
        return false;
    if (fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) == 0) {
        sweep->count++;
        sweep->found.size += (uint64_t)status.st_size;
        if (sweep->remove)
            remove_from(folder, name);
    }
    if (path_lock)
        path_lock_release(path_lock);
    return true;
}

/* Finds the temporary files that have no journal of their own. */
static void search_folder(struct sweep *sweep, int parent, const char *name, const char *path,
                          unsigned depth)
{
    int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *entries = fd < 0 ? NULL : fdopendir(fd);
    if (!entries) {
        if (fd >= 0)
            close(fd);
        return;
    }
    struct arena arena = {0};
    for (const struct dirent *entry; !sweep->ctx->stopping && (entry = readdir(entries));) {
        const char *child = entry->d_name;
        arena_reset(&arena);
        if (path_is_temporary(child)) {
            if (!journal_exists(sweep->ctx->home, path, child))
                visit_temporary(sweep, fd, child);
        } else if ((entry->d_type == DT_DIR || entry->d_type == DT_UNKNOWN) &&
                   !path_is_reserved(child) && depth < PATH_DEPTH_MAX && strcmp(child, ".") != 0 &&
                   strcmp(child, "..") != 0) {
            search_folder(sweep, fd, child, arena_format(&arena, "%s/%s", path, child), depth + 1);
        }
    }
    arena_free(&arena);
    closedir(entries);
}

/* What does not fit in one path for the kernel is opened a name at a time. */
static int open_folder(const char *path, size_t length, struct arena *arena)
{
    if (length < PATH_MAX)
        return disk_open_for_search(arena_copy(arena, path, length));
    size_t fits = PATH_MAX - 1;
    while (fits > 1 && path[fits - 1] != '/')
        fits--;
    int fd = disk_open_for_search(arena_copy(arena, path, fits));
    char *rest = arena_copy(arena, path + fits, length - fits), *place;
    for (const char *name = strtok_r(rest, "/", &place); name && fd >= 0;
         name = strtok_r(NULL, "/", &place)) {
        int parent = fd;
        fd = disk_open_for_search_at(parent, name);
        close(parent);
    }
    return fd;
}

static void note_stalled(struct sweep *sweep, const char *path)
{
    struct stalled *stalled = arena_alloc(&sweep->scratch, sizeof *stalled);
    *stalled = (struct stalled){sweep->stalled, arena_text(&sweep->scratch, path)};
    sweep->stalled = stalled;
}

static bool is_stalled(struct sweep *sweep, const char *folder, struct arena *arena)
{
    for (const struct stalled *stalled = sweep->stalled; stalled; stalled = stalled->next) {
        if (path_beneath(folder, stalled->path))
            return true;
    }
    struct lookup lookup = {.path = folder};
    lookup_all(&lookup, 1, LOOKUP_VOLUME, LOOKUP_BRIEF_MS, arena);
    if (lookup.stalled)
        note_stalled(sweep, lookup.entries[lookup.count - 1].path);
    return lookup.stalled;
}

/* False if the journal has to stay, whatever was found. */
static bool visit_record(struct sweep *sweep, const struct msg_journal_record *record,
                         struct arena *arena)
{
    const char *leaf = record->process ? strchr(record->path, '\0') : path_leaf(record->path);
    size_t length = (size_t)(leaf - record->path);
    sweep->found.size = record->size;
    sweep->found.have = ranges_total(&(struct ranges){record->have.items, record->have.count, 0});
    if (is_stalled(sweep, arena_copy(arena, record->path, length), arena)) {
        sweep->count = !record->process;
        return !sweep->remove;
    }
    int folder = open_folder(record->path, length, arena);
    if (folder < 0)
        return true;
    if (record->process)
        search_folder(sweep, folder, ".", record->path, 0);
    bool idle = record->process ? !sweep->ctx->stopping
                                : visit_temporary(sweep, folder, path_temporary(leaf).name);
    close(folder);
    if (!record->process)
        sweep->found.size = record->size;
    return idle;
}

static void sweep_journal(struct sweep *sweep, const char *journal, struct arena *arena)
{
    struct stat status;
    struct msg_journal_record record;
    if (stat(journal, &status) < 0)
        return;
    time_t now = time(NULL);
    uint64_t age = now > status.st_mtime ? (uint64_t)(now - status.st_mtime) : 0;
    bool expired = age >= sweep->keep;
    if (!expired && sweep->task == PARTIALS_EXPIRE)
        return;
    if (!journal_read(journal, &record, arena)) {
        if (expired && sweep->task != PARTIALS_LIST)
            journal_remove(journal);
        return;
    }
    const char *shown = arena_copy(arena, record.path, strnlen(record.path, LISTED_PATH_MAX));
    sweep->found = (struct msg_partial){
        .path = shown, .peer = record.peer, .age = age, .expires = expired ? 0 : sweep->keep - age};
    sweep->remove = sweep->task != PARTIALS_LIST;
    sweep->count = 0;
    if (record.process == sweep->ctx->process || !visit_record(sweep, &record, arena))
        return;
    /* One whose file is not there may be waiting for its volume. */
    if (sweep->remove)
        journal_remove(journal);
    if (sweep->count && sweep->remove)
        log_info("removed what an interrupted job left of %s", record.path);
    if (sweep->count && sweep->task != PARTIALS_EXPIRE && sweep->out->partials.count < LISTED_MAX)
        schema_copy(schema_partial(), &sweep->out->partials.items[sweep->out->partials.count++],
                    &sweep->found, sweep->arena);
}

void partials_sweep(struct context *ctx, const struct config *config, enum partials_task task,
                    struct msg_partials *out, struct arena *arena)
{
    struct sweep sweep = {
        .ctx = ctx, .keep = config->keep_partials, .task = task, .out = out, .arena = arena};
    *out = (struct msg_partials){0};
    if (task != PARTIALS_EXPIRE)
        out->partials.items = arena_alloc(arena, LISTED_MAX * sizeof *out->partials.items);
    struct home_path folder = journal_folder(ctx->home);
    DIR *journals = opendir(folder.path);
    if (!journals)
        return;
    size_t count;
    const struct share_status *shares =
        share_survey(&(struct share_query){ctx->home, config, NULL, &sweep.scratch}, &count);
    for (size_t i = 0; i < count; i++) {
        if (shares[i].stalled)
            note_stalled(&sweep, shares[i].path);
    }
    struct arena scratch = {0};
    for (const struct dirent *entry; !ctx->stopping && (entry = readdir(journals));) {
        arena_reset(&scratch);
        if (!strchr(entry->d_name, '.'))
            sweep_journal(&sweep, arena_format(&scratch, "%s/%s", folder.path, entry->d_name),
                          &scratch);
    }
    arena_free(&scratch);
    arena_free(&sweep.scratch);
    closedir(journals);
}
