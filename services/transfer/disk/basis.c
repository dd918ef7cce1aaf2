#include "services/transfer/disk/basis.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/memory.h"
#include "lib/os/disk.h"
#include "lib/os/stat.h"
#include "proto/digest.h"
#include "proto/frame.h"

#define SECTOR 512
#define SHIFTED_MIN ((uint64_t)64 << 10)
#define UNALIGNED_MIN 4096
#define REGION ((uint64_t)64 << 10)
#define WHOLE_FILE UINT64_MAX
#define MISSES_MS 600000
#define MISS_COUNTERS ((size_t)256 << 10)

/* For the whole process, so that a new job gives no new guesses. Regions that share a counter can
 * only make a delta find less. */
static struct {
    pthread_mutex_t lock;
    int64_t since;
    uint8_t *counters;
} misses = {.lock = PTHREAD_MUTEX_INITIALIZER};

static size_t counter_of(const struct basis *basis, uint64_t region)
{
    struct {
        struct disk_version version;
        uint64_t region;
    } key = {.region = region};
    disk_version(basis->fd, "", &key.version);
    return digest_of(&key, sizeof key).low % MISS_COUNTERS;
}

/* A guess counts as wrong until it is known to be right, or many could be made at once. */
static bool begin_guess(size_t first, size_t second)
{
    pthread_mutex_lock(&misses.lock);
    if (!misses.counters || clock_ms() - misses.since > MISSES_MS) {
        free(misses.counters);
        misses.counters = memory_zeroed(MISS_COUNTERS);
        misses.since = clock_ms();
    }
    bool allowed =
        misses.counters[first] < BASIS_MISSES_MAX && misses.counters[second] < BASIS_MISSES_MAX;
    misses.counters[first] += allowed;
    misses.counters[second] += allowed && second != first;
    pthread_mutex_unlock(&misses.lock);
    return allowed;
}

static bool note_right_guess(size_t first, size_t second)
{
    pthread_mutex_lock(&misses.lock);
    misses.counters[first] -= misses.counters[first] > 0;
    misses.counters[second] -= misses.counters[second] > 0 && second != first;
    pthread_mutex_unlock(&misses.lock);
    return true;
}

static bool read_into(const struct basis *basis, uint64_t offset, size_t size, struct buffer *out)
{
    out->size = 0;
    if (basis->fd < 0 || offset > basis->size ||
        file_read_at(basis->fd, buffer_room(out, size), size, offset) != (ssize_t)size)
        return false;
    out->size = size;
    return true;
}

static bool is_at(const struct basis *basis, const struct msg_frame_chunk *chunk, uint64_t offset,
                  struct buffer *out)
{
    return read_into(basis, offset, chunk->size, out) &&
           digest_equal(digest_of(out->data, out->size), chunk->digest);
}

static bool is_aligned(const struct basis *basis, uint64_t place, uint64_t size)
{
    return place % SECTOR == 0 && (size % SECTOR == 0 || place + size == basis->size);
}

bool basis_guess(const struct basis *basis, const struct msg_frame_chunk *chunk, uint64_t place,
                 struct buffer *out)
{
    if (place > basis->size || chunk->size > basis->size - place)
        return false;
    if (is_aligned(basis, place, chunk->size))
        return is_at(basis, chunk, place, out);
    size_t first = counter_of(basis, place / REGION);
    size_t second = counter_of(basis, (place + chunk->size) / REGION);
    return chunk->size >= UNALIGNED_MIN && begin_guess(first, second) &&
           is_at(basis, chunk, place, out) && note_right_guess(first, second);
}

bool basis_guess_assembled(const struct basis *basis, const struct msg_frame_chunk *chunk,
                           const uint8_t *bytes)
{
    bool right = digest_equal(digest_of(bytes, chunk->size), chunk->digest);
    size_t counter = counter_of(basis, WHOLE_FILE);
    return begin_guess(counter, counter) && right && note_right_guess(counter, counter);
}

bool basis_find(const struct basis *basis, const struct msg_frame_chunk *chunk, uint64_t new_size,
                struct buffer *out)
{
    return is_aligned(basis, chunk->offset, chunk->size) &&
           (is_at(basis, chunk, chunk->offset, out) ||
            (new_size != basis->size && chunk->size >= SHIFTED_MIN &&
             basis_guess(basis, chunk, chunk->offset + basis->size - new_size, out)));
}

/* A partial file may end before its last hole does. */
static bool is_blank(const struct basis *basis, const struct msg_frame_chunk *chunk,
                     struct buffer *scratch)
{
    scratch->size = 0;
    uint8_t *bytes = buffer_room(scratch, LIMIT_CHUNK);
    for (uint64_t offset = chunk->offset, stop = offset + chunk->size, size; offset < stop;
         offset += size) {
        bool hole;
        size = disk_extent(basis->fd, offset, stop, &hole) - offset;
        if (hole)
            continue;
        size = size < LIMIT_CHUNK ? size : LIMIT_CHUNK;
        ssize_t got = file_read_at(basis->fd, bytes, size, offset);
        if (got < 0 || (got && (*bytes || memcmp(bytes, bytes + 1, (size_t)got - 1) != 0)))
            return false;
    }
    return true;
}

bool basis_has(const struct basis *basis, const struct msg_frame_chunk *chunk,
               struct buffer *scratch)
{
    if (basis->fd < 0)
        return false;
    return chunk->kind == CHUNK_HOLE
               ? is_blank(basis, chunk, scratch)
               : chunk->size <= FRAME_FIND_MAX && is_at(basis, chunk, chunk->offset, scratch);
}

/* Not by its change time, which moves whenever this job replaces another of its names. */
bool basis_is_unchanged(const struct basis *basis)
{
    struct stat status;
    return fstat(basis->fd, &status) == 0 && (uint64_t)status.st_size == basis->size &&
           status.st_mtime == basis->modified.tv_sec &&
           stat_modified(&status).tv_nsec == basis->modified.tv_nsec;
}
