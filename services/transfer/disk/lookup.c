#include "services/transfer/disk/lookup.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/memory.h"
#include "lib/os/thread.h"

#define LINKS_MAX 40     /* in one path, as in the kernel */
#define THREADS_MAX 1024 /* past this, a path counts as stalled */

struct work {
    LIST_ENTRY(work) link; /* while its thread runs */
    enum lookup_depth depth;
    int64_t started;
    struct arena arena; /* only the resolving thread allocates */
    pthread_cond_t finished;
    /* Under the lock. */
    unsigned holders;
    struct lookup result;
    struct lookup_entry entries[LINKS_MAX + 1];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, work) running;

/* Before each call that may hang, so that a caller who gives up knows where it stopped. */
static void report(struct work *work, size_t links, const struct lookup_entry *entry,
                   const char *rest)
{
    const char *real = arena_format(&work->arena, "%s%s", entry->path, rest);
    pthread_mutex_lock(&lock);
    work->entries[links] = *entry;
    work->result.count = links + 1;
    work->result.real = real;
    pthread_mutex_unlock(&lock);
}

/* `folder` has no links, so ".." is its parent. */
static const char *join(const char *folder, const char *name, size_t length, struct arena *arena)
{
    size_t parent = (size_t)(strrchr(folder, '/') - folder);
    if (length <= 2 && strspn(name, ".") >= length)
        return length == 2 ? arena_copy(arena, folder, parent ? parent : 1) : folder;
    return arena_format(arena, "%s/%.*s", folder[1] ? folder : "", (int)length, name);
}

/* Mostly the time that this takes matters. Returns EPERM if the system withholds the folder, as
 * macOS does until its user consents; else 0. */
static int ask_volume(const char *path)
{
    statvfs(path, &(struct statvfs){0});
    DIR *entries = opendir(path);
    if (!entries)
        return errno == EPERM ? EPERM : 0;
    (void)!readdir(entries);
    closedir(entries);
    return 0;
}

/* Returns an errno, or 0. */
static int resolve(struct work *work)
{
    struct lookup_entry top = {.path = "/"};
    if (stat("/", &top.status) < 0)
        return errno;
    struct lookup_entry at = top;
    size_t links = 0;
    for (const char *rest = work->result.path; *(rest += strspn(rest, "/"));) {
        size_t length = strcspn(rest, "/");
        struct lookup_entry next = {.path = join(at.path, rest, length, &work->arena),
                                    .folder = at.status};
        rest += length;
        report(work, links, &next, rest);
        if (lstat(next.path, &next.status) < 0)
            return errno;
        if (!S_ISLNK(next.status.st_mode)) {
            at = next;
            continue;
        }
        char target[PATH_MAX];
        report(work, links, &next, rest);
        ssize_t size = readlink(next.path, target, sizeof target);
        if (size <= 0 || ++links > LINKS_MAX)
            return size < 0 ? errno : ELOOP;
        rest = arena_format(&work->arena, "%.*s%s", (int)size, target, rest);
        if (*target == '/')
            at = top;
    }
    report(work, links, &at, "");
    return work->depth == LOOKUP_VOLUME ? ask_volume(at.path) : 0;
}

static struct work *work_new(const char *path, enum lookup_depth depth)
{
    struct work *work = memory_zeroed(sizeof *work);
    path = arena_text(&work->arena, path);
    work->depth = depth;
    work->started = clock_ms();
    work->holders = 1;
    work->entries[0].path = path;
    work->result = (struct lookup){path, work->entries, 1, path, ETIMEDOUT, true};
    thread_cond_init(&work->finished);
    return work;
}

static void work_release(struct work *work)
{
    if (--work->holders)
        return;
    pthread_cond_destroy(&work->finished);
    arena_free(&work->arena);
    free(work);
}

static void take_result(struct lookup *out, struct work *work, struct arena *arena)
{
    const char *path = out->path;
    *out = work->result;
    out->path = path;
    out->real = arena_text(arena, out->real);
    out->entries = arena_alloc(arena, out->count * sizeof *out->entries);
    for (size_t i = 0; i < out->count; i++) {
        out->entries[i] = work->entries[i];
        out->entries[i].path = arena_text(arena, work->entries[i].path);
    }
    work_release(work);
}

void lookup_now(struct lookup *lookup, struct arena *arena)
{
    struct work *work = work_new(lookup->path, LOOKUP_NAMES);
    work->result.number = resolve(work);
    work->result.stalled = false;
    take_result(lookup, work, arena);
}

static void *run(void *argument)
{
    struct work *work = argument;
    int number = resolve(work);
    pthread_mutex_lock(&lock);
    work->result.number = number;
    work->result.stalled = false;
    LIST_REMOVE(work, link);
    pthread_cond_broadcast(&work->finished);
    work_release(work);
    pthread_mutex_unlock(&lock);
    return NULL;
}

static struct work *join_or_start(const char *path, enum lookup_depth depth)
{
    size_t threads = 0;
    struct work *work;
    LIST_FOREACH (work, &running, link) {
        if (work->depth == depth && strcmp(work->result.path, path) == 0) {
            work->holders++;
            return work;
        }
        threads++;
    }
    work = work_new(path, depth);
    if (threads < THREADS_MAX && thread_start(NULL, "lookup", run, work, &(struct error){0})) {
        work->holders++;
        LIST_INSERT_HEAD(&running, work, link);
    }
    return work;
}

void lookup_all(struct lookup *lookups, size_t count, enum lookup_depth depth, int64_t ms,
                struct arena *arena)
{
    struct work **works = (struct work **)arena_alloc(arena, count * sizeof(struct work *));
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < count; i++)
        works[i] = join_or_start(lookups[i].path, depth);
    for (size_t i = 0; i < count; i++) {
        int64_t deadline = works[i]->started + ms;
        while (works[i]->result.stalled && clock_ms() < deadline)
            thread_cond_wait_ms(&works[i]->finished, &lock, deadline - clock_ms());
        take_result(&lookups[i], works[i], arena);
    }
    pthread_mutex_unlock(&lock);
}
