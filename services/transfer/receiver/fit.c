#include "services/transfer/receiver/fit.h"

#include <fcntl.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/clock.h"
#include "lib/base/memory.h"
#include "lib/base/text.h"
#include "lib/os/space.h"
#include "proto/digest.h"
#include "services/transfer/disk/trash_store.h"

#define WANTED_MAX 65536             /* more than a sender has open */
#define BYTES_MAX ((int64_t)1 << 46) /* that one file counts for, so that no sum overflows */
#define TIGHT ((int64_t)1 << 30)
#define LOOK_MS 1000

struct wanted {
    struct digest path;
    int64_t growth;
};

static int compare_wanted(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct digest));
}

void fit_init(struct fit *fit, struct destination *dest, struct large_file slots[LIMIT_SLOTS])
{
    struct space_left left = {0};
    bool knows = dest->volume.root >= 0 && space_left(dest->volume.root, &left);
    *fit = (struct fit){.dest = dest,
                        .slots = slots,
                        .knows = knows,
                        .lock = PTHREAD_MUTEX_INITIALIZER,
                        .free = (int64_t)left.bytes};
}

static void forget(struct fit *fit, struct wanted *wanted)
{
    tdelete(wanted, &fit->wanted, compare_wanted);
    fit->growth -= wanted->growth;
    fit->count--;
    free(wanted);
}

void fit_free(struct fit *fit)
{
    while (fit->wanted)
        forget(fit, *(struct wanted **)fit->wanted);
}

void fit_note_end(struct fit *fit, const char *path)
{
    if (!fit->knows)
        return;
    pthread_mutex_lock(&fit->lock);
    struct wanted **found =
        fit->wanted
            ? (struct wanted **)tfind(&(struct wanted){.path = digest_of(path, strlen(path))},
                                      &fit->wanted, compare_wanted)
            : NULL;
    if (found)
        forget(fit, *found);
    pthread_mutex_unlock(&fit->lock);
}

static int64_t bounded(uint64_t bytes)
{
    return bytes < BYTES_MAX ? (int64_t)bytes : BYTES_MAX;
}

/* Of the files that are arriving now. */
static int64_t bytes_written(struct fit *fit)
{
    int64_t bytes = 0;
    for (struct large_file *file = fit->slots; file < fit->slots + LIMIT_SLOTS; file++) {
        pthread_mutex_lock(&file->lock);
        bytes += bounded(ranges_total(&file->have));
        pthread_mutex_unlock(&file->lock);
    }
    return bytes;
}

/* `alone` is what one file needs while the one that it replaces is still there. The three figures
 * are read in this order so that writes meanwhile cannot be counted twice. */
static bool check(struct fit *fit, int64_t alone, struct error *error)
{
    struct space_left left;
    int root = fit->dest->volume.root;
    if (!space_left(root, &left))
        return true;
    int64_t free = (int64_t)left.bytes, written = bytes_written(fit);
    pthread_mutex_lock(&fit->lock);
    int64_t need = (alone > fit->growth && !left.clones ? alone : fit->growth) - written;
    /* Measuring the trash is slow, so it is not done for each further file. */
    fit->allowance = fit->growth + (need <= free ? free - need : need / 8);
    fit->free = free;
    fit->expires = clock_ms() + LOOK_MS;
    pthread_mutex_unlock(&fit->lock);
    return need <= free || trash_has_room(root, (uint64_t)need - left.beyond) ||
           error_fail(
               error, CAUSE_NO_SPACE,
               "No space left for this job: it needs at least %s more, and the destination has %s "
               "free; make room or copy less, and run it again",
               text_bytes((uint64_t)need).text, text_bytes(left.bytes).text);
}

static int64_t bytes_held(const struct folder *folder, const char *name)
{
    struct stat status;
    bool found = folder->fd >= 0 && fstatat(folder->fd, name, &status, AT_SYMLINK_NOFOLLOW) == 0;
    return found ? bounded((uint64_t)status.st_blocks * 512) : 0;
}

/* With the lock held. A dry run sends nothing, so nothing is ever taken off its sum. */
static void add(struct fit *fit, const char *path, int64_t growth)
{
    if (fit->dest->job->request.dry_run) {
        fit->growth += llabs(fit->growth) < BYTES_MAX * WANTED_MAX ? growth : 0;
        return;
    }
    struct wanted *wanted = memory_zeroed(sizeof *wanted);
    *wanted = (struct wanted){digest_of(path, strlen(path)), growth};
    if (fit->count == WANTED_MAX ||
        *(struct wanted **)tsearch(wanted, &fit->wanted, compare_wanted) != wanted) {
        free(wanted);
        return;
    }
    fit->count++;
    fit->growth += growth;
}

enum verdict fit_note_offer(struct fit *fit, struct recv_state *state,
                            const struct msg_entry *entry, enum verdict verdict)
{
    const struct folder *folder = &state->folder;
    fit_note_end(fit, entry->path);
    if (!fit->knows || (verdict != VERDICT_WANT && verdict != VERDICT_REPLACE) ||
        entry->type != ENTRY_FILE || (folder->device && folder->device != fit->dest->volume.device))
        return verdict;
    const char *leaf = path_leaf(entry->path);
    /* How much of a sparse file is data is not known yet. */
    int64_t alone = entry->sparse ? 0 : bounded(entry->size);
    if (alone > LIMIT_CHUNK)
        alone -= bytes_held(folder, path_temporary(leaf).name);
    /* What is replaced goes to the trash, which gives way. */
    int64_t growth = alone - (verdict == VERDICT_REPLACE ? bytes_held(folder, leaf) : 0);
    pthread_mutex_lock(&fit->lock);
    add(fit, entry->path, growth);
    fit->largest = alone > fit->largest ? alone : fit->largest;
    bool due = fit->growth > fit->allowance || (alone > fit->free && alone > LIMIT_CHUNK) ||
               clock_ms() >= fit->expires;
    pthread_mutex_unlock(&fit->lock);
    return !due || fit->dest->job->request.dry_run || check(fit, alone, &state->error)
               ? verdict
               : VERDICT_FATAL;
}

bool fit_is_tight(struct fit *fit)
{
    pthread_mutex_lock(&fit->lock);
    bool tight = fit->knows && fit->free - fit->growth < TIGHT;
    pthread_mutex_unlock(&fit->lock);
    return tight;
}

bool fit_check_plan(struct fit *fit, struct error *error)
{
    return !fit->knows || !fit->dest->job->request.dry_run || check(fit, fit->largest, error);
}
