#include "services/transfer/disk/read_ahead.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "lib/base/memory.h"
#include "lib/os/storage.h"

/* The rest are counted in these. */
#define STRETCH ((uint64_t)4 << 20)
#define STRETCHES_MAX ((uint64_t)4 << 20)
#define FETCH_AHEAD 8
/* Past what the kernel itself reads ahead, which must not pass for having been cached. */
#define SURVEY_AHEAD 16
/* Behind all that a socket still holds, or that a delta may read again. */
#define FORGET_BEHIND 40
/* Of a stretch, only this much at its middle is looked at. */
#define SAMPLE ((uint64_t)256 << 10)

struct read_ahead {
    int fd;
    uint64_t size, count;
    unsigned flags;
    pthread_mutex_t lock;
    bool keeps;                         /* all of it, for the second reading */
    _Atomic uint64_t surveyed, fetched; /* each is done for the stretches before it */
    uint64_t forgotten;
    _Atomic uint8_t cold[]; /* a bit for each stretch that was not cached */
};

struct read_ahead *read_ahead_new(int fd, uint64_t size, unsigned flags)
{
    uint64_t count = size / STRETCH + (size % STRETCH != 0);
    if (count > STRETCHES_MAX)
        return NULL;
    struct read_ahead *ahead = memory_zeroed(sizeof *ahead + count / 8 + 1);
    ahead->fd = fd;
    ahead->size = size;
    ahead->count = count;
    ahead->flags = flags;
    pthread_mutex_init(&ahead->lock, NULL);
    ahead->keeps = flags & READ_AHEAD_TWICE &&
                   size / (uint64_t)sysconf(_SC_PAGESIZE) < (uint64_t)sysconf(_SC_PHYS_PAGES) / 4;
    return ahead;
}

void read_ahead_free(struct read_ahead *ahead)
{
    free(ahead);
}

static uint64_t least(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static size_t size_of(const struct read_ahead *ahead, uint64_t stretch)
{
    return least(ahead->size - stretch * STRETCH, STRETCH);
}

static bool is_cold(const struct read_ahead *ahead, uint64_t stretch)
{
    return stretch < ahead->count && ahead->cold[stretch / 8] >> stretch % 8 & 1;
}

/* What the readers have skipped is left alone. */
static void survey(struct read_ahead *ahead, uint64_t first, uint64_t past)
{
    for (uint64_t at = ahead->surveyed > first ? ahead->surveyed : first; at < past; at++) {
        size_t size = size_of(ahead, at), sample = least(size, SAMPLE);
        if (!storage_is_cached(ahead->fd, at * STRETCH + (size - sample) / 2, sample))
            ahead->cold[at / 8] |= (uint8_t)(1 << at % 8);
        ahead->surveyed = at + 1;
    }
}

static void fetch(struct read_ahead *ahead, uint64_t first, uint64_t past)
{
    for (uint64_t at = ahead->fetched > first ? ahead->fetched : first; at < past; at++) {
        if (ahead->flags & READ_AHEAD_FETCH && is_cold(ahead, at))
            storage_fetch(ahead->fd, at * STRETCH, size_of(ahead, at));
        ahead->fetched = at + 1;
    }
}

static void forget(struct read_ahead *ahead, uint64_t past)
{
    for (; ahead->flags & READ_AHEAD_FORGET && ahead->forgotten < past; ahead->forgotten++) {
        if (is_cold(ahead, ahead->forgotten))
            storage_forget(ahead->fd, ahead->forgotten * STRETCH, size_of(ahead, ahead->forgotten));
    }
}

/* Asking can block while the drive's queue is full. So one call asks for at most a stretch more
 * than it needs, and a thread whose own part has been asked for does not wait for another. */
bool read_ahead_advance(struct read_ahead *ahead, uint64_t offset, size_t size)
{
    if (!ahead || !size || offset >= ahead->size)
        return false;
    uint64_t first = offset / STRETCH,
             past = least((offset + size - 1) / STRETCH + 1, ahead->count);
    uint64_t goal = least(past + FETCH_AHEAD, ahead->count);
    if (ahead->fetched < past)
        pthread_mutex_lock(&ahead->lock);
    else if (ahead->fetched >= goal || pthread_mutex_trylock(&ahead->lock) != 0)
        return is_cold(ahead, first);
    survey(ahead, first, least(past + SURVEY_AHEAD, ahead->count));
    fetch(ahead, first, least(goal, ahead->fetched < past ? past : ahead->fetched + 1));
    if (!ahead->keeps && first > FORGET_BEHIND)
        forget(ahead, first - FORGET_BEHIND);
    pthread_mutex_unlock(&ahead->lock);
    return is_cold(ahead, first);
}

void read_ahead_rewind(struct read_ahead *ahead)
{
    if (!ahead)
        return;
    pthread_mutex_lock(&ahead->lock);
    ahead->keeps = false;
    ahead->fetched = ahead->forgotten = 0;
    pthread_mutex_unlock(&ahead->lock);
}

void read_ahead_finish(struct read_ahead *ahead)
{
    if (!ahead)
        return;
    pthread_mutex_lock(&ahead->lock);
    forget(ahead, ahead->count);
    pthread_mutex_unlock(&ahead->lock);
}
