#include "services/transfer/disk/partials.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "lib/os/disk.h"
#include "services/transfer/common/ranges.h"
#include "services/transfer/disk/journal.h"
#include "services/transfer/disk/path.h"
#include "services/transfer/disk/path_lock.h"

#define LISTED_MAX 4096
#define LISTED_PATH_MAX ((size_t)2 * LIMIT_PATH)

struct sweep {
    struct context *ctx;
    uint64_t keep; /* seconds */
    enum partials_task task;
    struct msg_partials *out;
    struct arena *arena;
    /* Of the journal in hand. */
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

/* Counts a temporary file, and removes it if its time has come. False if a job has it. */
static bool handle(struct sweep *sweep, int folder, const char *name)
{
    struct stat status;
    struct path_lock *path_lock = fstat(folder, &status) == 0
                                      ? path_lock_take(status.st_dev, status.st_ino, name, NULL)
                                      : NULL;
    if (!path_lock)
        return false;
    if (fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) == 0) {
        sweep->count++;
        sweep->found.size += (uint64_t)status.st_size;
        if (sweep->remove)
            remove_from(folder, name);
    }
    path_lock_release(path_lock);
    return true;
}

/* Finds the temporary files that have no journal of their own. */
static void search(struct sweep *sweep, int parent, const char *name, const char *path,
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
                handle(sweep, fd, child);
        } else if ((entry->d_type == DT_DIR || entry->d_type == DT_UNKNOWN) &&
                   depth < PATH_DEPTH_MAX && strcmp(child, ".") != 0 && strcmp(child, "..") != 0) {
            search(sweep, fd, child, arena_format(&arena, "%s/%s", path, child), depth + 1);
        }
    }
    arena_free(&arena);
    closedir(entries);
}

/* What does not fit in one path for the kernel is opened a name at a time. */
static int open_folder(const char *path, size_t length, struct arena *arena)
{
    if (length <= LIMIT_PATH)
        return disk_open_for_search(arena_copy(arena, path, length));
    size_t fits = LIMIT_PATH;
    while (fits > 1 && path[fits - 1] != '/')
        fits--;
    int fd = disk_open_for_search(arena_copy(arena, path, fits));
    char *rest = arena_copy(arena, path + fits, length - fits), *place;
    for (const char *name = strtok_r(rest, "/", &place); name && fd >= 0;
         name = strtok_r(NULL, "/", &place)) {
        int parent = fd;
        fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        close(parent);
    }
    return fd;
}

/* False if the journal has to stay, whatever was found. */
static bool look(struct sweep *sweep, const struct msg_journal_record *record, struct arena *arena)
{
    if (record->process) {
        int root = open_folder(record->path, strlen(record->path), arena);
        if (root >= 0) {
            search(sweep, root, ".", record->path, 0);
            close(root);
        }
        return !sweep->ctx->stopping;
    }
    const char *leaf = path_leaf(record->path);
    int folder = open_folder(record->path, (size_t)(leaf - record->path), arena);
    bool idle = folder < 0 || handle(sweep, folder, path_temporary(leaf).name);
    if (folder >= 0)
        close(folder);
    sweep->found.size = record->size;
    sweep->found.have = ranges_total(&(struct ranges){record->have.items, record->have.count, 0});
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
        if (expired)
            unlink(journal);
        return;
    }
    const char *shown = arena_copy(arena, record.path, strnlen(record.path, LISTED_PATH_MAX));
    sweep->found = (struct msg_partial){
        .path = shown, .peer = record.peer, .age = age, .expires = expired ? 0 : sweep->keep - age};
    sweep->remove = expired || sweep->task == PARTIALS_CLEAR;
    sweep->count = 0;
    if (record.process == sweep->ctx->process || !look(sweep, &record, arena))
        return;
    /* One whose file is not there may be waiting for its volume. */
    if (sweep->remove)
        unlink(journal);
    if (sweep->count && sweep->remove)
        log_info("removed what an interrupted job left of %s", record.path);
    bool listed = sweep->task == PARTIALS_CLEAR || (sweep->task == PARTIALS_LIST && !expired);
    if (sweep->count && listed && sweep->out->partials.count < LISTED_MAX)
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
    struct arena scratch = {0};
    for (const struct dirent *entry; !ctx->stopping && (entry = readdir(journals));) {
        arena_reset(&scratch);
        if (*entry->d_name != '.')
            sweep_journal(&sweep, arena_format(&scratch, "%s/%s", folder.path, entry->d_name),
                          &scratch);
    }
    arena_free(&scratch);
    closedir(journals);
}
