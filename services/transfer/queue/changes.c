#include "services/transfer/queue/changes.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/memory.h"

/* Changes that are this close are taken together, even if the later is not quite quiet. */
#define TOGETHER_MS 20
/* Lost events may come in a storm that does not end. */
#define WHOLE_RESTLESS_MS 30000

struct change {
    TAILQ_ENTRY(change) last_link, first_link;
    int64_t first, last;
    char *path;
};

static int compare(const void *a, const void *b)
{
    return strcmp(((const struct change *)a)->path, ((const struct change *)b)->path);
}

void changes_init(struct changes *changes)
{
    *changes = (struct changes){0};
    TAILQ_INIT(&changes->by_last);
    TAILQ_INIT(&changes->by_first);
}

static void drop(struct changes *changes, struct change *change)
{
    tdelete(change, &changes->tree, compare);
    TAILQ_REMOVE(&changes->by_last, change, last_link);
    TAILQ_REMOVE(&changes->by_first, change, first_link);
    changes->count--;
    changes->bytes -= strlen(change->path);
    changes->whole = NULL;
    free(change->path);
    free(change);
}

void changes_clear(struct changes *changes)
{
    for (struct change *change = TAILQ_FIRST(&changes->by_last), *next; change; change = next) {
        next = TAILQ_NEXT(change, last_link);
        drop(changes, change);
    }
}

static struct change *insert(struct changes *changes, const char *path, int64_t now)
{
    struct change *change = memory_zeroed(sizeof *change);
    *change = (struct change){.first = now, .path = memory_text(path)};
    if (!tsearch(change, &changes->tree, compare))
        abort();
    TAILQ_INSERT_TAIL(&changes->by_first, change, first_link);
    TAILQ_INSERT_TAIL(&changes->by_last, change, last_link);
    changes->count++;
    changes->bytes += strlen(path);
    return change;
}

void changes_add(struct changes *changes, const char *path, int64_t now)
{
    bool full = changes->count >= CHANGES_PATHS_MAX || changes->bytes >= CHANGES_BYTES_MAX;
    if (!changes->whole && (full || !*path)) {
        changes_clear(changes);
        changes->whole = insert(changes, "", now);
    }
    struct change *change = changes->whole;
    if (!change) {
        struct change **known =
            tfind(&(struct change){.path = (char *)path}, &changes->tree, compare);
        change = known ? *known : insert(changes, path, now);
    }
    change->last = now;
    TAILQ_REMOVE(&changes->by_last, change, last_link);
    TAILQ_INSERT_TAIL(&changes->by_last, change, last_link);
}

static int64_t restless_at(const struct changes *changes)
{
    return TAILQ_FIRST(&changes->by_first)->first +
           (changes->whole ? WHOLE_RESTLESS_MS : CHANGES_RESTLESS_MS);
}

int64_t changes_due(const struct changes *changes)
{
    if (!changes->count)
        return INT64_MAX;
    int64_t quiet = TAILQ_FIRST(&changes->by_last)->last + CHANGES_QUIET_MS + CHANGES_GATHER_MS;
    return quiet < restless_at(changes) ? quiet : restless_at(changes);
}

struct strings changes_take(struct changes *changes, int64_t now, struct arena *arena)
{
    struct strings taken = {arena_alloc(arena, changes->count * sizeof *taken.items), 0};
    for (int64_t before = now - CHANGES_QUIET_MS; changes->count;) {
        struct change *change = TAILQ_FIRST(&changes->by_last);
        if (change->last > before && now < restless_at(changes))
            break;
        if (change->last > before)
            change = TAILQ_FIRST(&changes->by_first);
        else if (change->last + TOGETHER_MS > before && before < now - CHANGES_QUIET_MS / 2)
            before = change->last + TOGETHER_MS;
        taken.items[taken.count++] = arena_text(arena, change->path);
        drop(changes, change);
    }
    return taken;
}
