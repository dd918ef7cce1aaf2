/* The locks are taken in the order `reading`, `hashing`, `lock`. A thread takes `hashing` before it
 * lets go of `reading`, so blocks are hashed in order while the next is being read. */
#include "services/transfer/disk/fanout.h"

#include <assert.h>
#include <errno.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/limits.h"
#include "lib/base/memory.h"
#include "lib/os/thread.h"
#include "services/transfer/disk/fanout_blocks.h"
#include "services/transfer/disk/source.h"

#define BLOCK LIMIT_CHUNK
#define WAIT_MS 20

/* What the hasher needs while a file is under way. */
struct pass {
    LIST_ENTRY(pass) link;
    void *state;
    struct stat status;
    char path[];
};

/* The first reading of one file. */
struct record {
    struct digest name; /* of its path */
    /* These change with both `reading` and `lock` held. */
    struct digest fingerprint;
    uint64_t serial; /* names its blocks; 0 until it is begun, and new if it starts over */
    uint64_t size, read;
    /* These are guarded by `hashing`. */
    struct pass *pass;
    struct digest sum;
};

struct fanout_member {
    struct fanout *fanout;
    uint32_t bit;
    int64_t held_up_ms; /* how long the others have waited for it */
    size_t taken;       /* bytes, since that was last zero */
};

struct fanout {
    struct fanout_hasher hasher;
    pthread_mutex_t reading, hashing;
    uint64_t serials;         /* guarded by `reading` */
    LIST_HEAD(, pass) passes; /* by `hashing` */

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t room;
    struct fanout_member members[FANOUT_MEMBERS_MAX];
    size_t count;
    uint32_t present, keeping_up;
    int64_t charged; /* clock_ms up to which waiting has been added to `held_up_ms` */
    struct fanout_blocks blocks;
    void *records; /* a tsearch tree */
    struct arena arena;
};

struct fanout *fanout_new(const struct fanout_hasher *hasher)
{
    struct fanout *fanout = memory_zeroed(sizeof *fanout);
    fanout->hasher = *hasher;
    pthread_mutex_init(&fanout->reading, NULL);
    pthread_mutex_init(&fanout->hashing, NULL);
    pthread_mutex_init(&fanout->lock, NULL);
    thread_cond_init(&fanout->room);
    fanout_blocks_init(&fanout->blocks);
    return fanout;
}

static void end_pass(struct fanout *fanout, struct pass *pass, bool whole)
{
    fanout->hasher.end(fanout->hasher.context, pass->state, pass->path, &pass->status, whole);
    LIST_REMOVE(pass, link);
    free(pass);
}

void fanout_free(struct fanout *fanout)
{
    for (struct pass *pass = LIST_FIRST(&fanout->passes), *next; pass; pass = next) {
        next = LIST_NEXT(pass, link);
        end_pass(fanout, pass, false);
    }
    fanout_blocks_free(&fanout->blocks);
    memory_free_tree(&fanout->records);
    arena_free(&fanout->arena);
    free(fanout);
}

struct fanout_member *fanout_join(struct fanout *fanout)
{
    if (fanout->count == FANOUT_MEMBERS_MAX)
        return NULL;
    struct fanout_member *member = &fanout->members[fanout->count];
    *member = (struct fanout_member){.fanout = fanout, .bit = 1U << fanout->count++};
    fanout->keeping_up = fanout->present |= member->bit;
    return member;
}

/* With the lock held. They are waited for again once they find a block in memory. */
static void leave_behind(struct fanout *fanout, uint32_t jobs)
{
    fanout->keeping_up &= ~jobs;
    fanout_blocks_take_all(&fanout->blocks, jobs);
    pthread_cond_broadcast(&fanout->room);
}

void fanout_leave(struct fanout_member *member)
{
    struct fanout *fanout = member->fanout;
    pthread_mutex_lock(&fanout->lock);
    fanout->present &= ~member->bit;
    leave_behind(fanout, member->bit);
    pthread_mutex_unlock(&fanout->lock);
}

/* With the lock held: counts a wait against the jobs that caused it. */
static void charge(struct fanout *fanout, uint32_t jobs, int64_t since)
{
    int64_t now = clock_ms();
    int64_t waited = now - (since > fanout->charged ? since : fanout->charged);
    fanout->charged = now;
    for (struct fanout_member *member = fanout->members; member < fanout->members + fanout->count;
         member++) {
        if (jobs & member->bit && (member->held_up_ms += waited) > FANOUT_PATIENCE_MS)
            leave_behind(fanout, member->bit);
    }
}

/* The last job never waits, or two that take the files in different orders would wait for each
 * other. */
static void await_room(struct fanout_member *member)
{
    struct fanout *fanout = member->fanout;
    struct fanout_blocks *blocks = &fanout->blocks;
    pthread_mutex_lock(&fanout->lock);
    while (blocks->wanted.bytes >= FANOUT_WINDOW && !(fanout_blocks_last(blocks) & member->bit)) {
        uint32_t last = fanout_blocks_last(blocks);
        int64_t since = clock_ms();
        thread_cond_wait_ms(&fanout->room, &fanout->lock, WAIT_MS);
        charge(fanout, last, since);
    }
    while (blocks->wanted.bytes >= 2 * FANOUT_WINDOW - FANOUT_BLOCKS_SPENT_MAX)
        fanout_blocks_take(blocks, TAILQ_FIRST(&blocks->wanted.blocks), UINT32_MAX);
    pthread_mutex_unlock(&fanout->lock);
}

static int compare_records(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct digest));
}

static struct record *record_of(struct fanout *fanout, const char *path)
{
    struct record key = {.name = digest_of(path, strlen(path))};
    pthread_mutex_lock(&fanout->lock);
    struct record **found = (struct record **)tfind(&key, &fanout->records, compare_records);
    struct record *record = found ? *found : arena_alloc(&fanout->arena, sizeof key);
    if (!found) {
        *record = key;
        tsearch(record, &fanout->records, compare_records);
    }
    pthread_mutex_unlock(&fanout->lock);
    return record;
}

/* Once a file has been hashed whole, no other version of it may be copied. */
static bool is_whole(const struct record *record)
{
    return record->serial && record->read == record->size;
}

static bool is_current(const struct record *record, const struct fanout_file *file)
{
    return record->serial && digest_equal(record->fingerprint, file->fingerprint);
}

/* Whether the first reading has yet to reach the byte before `end`. */
static bool is_unread(const struct record *record, const struct fanout_file *file, uint64_t end)
{
    return !is_whole(record) && (!is_current(record, file) || record->read < end);
}

/* With `reading` held. */
static bool begin(struct fanout *fanout, struct record *record, const struct fanout_file *file)
{
    struct stat status;
    if (fstat(file->fd, &status) < 0)
        return false;
    pthread_mutex_lock(&fanout->hashing);
    if (record->pass)
        end_pass(fanout, record->pass, false);
    struct pass *pass = memory_zeroed(sizeof *pass + strlen(file->path) + 1);
    stpcpy(pass->path, file->path);
    pass->status = status;
    pass->state = fanout->hasher.begin(fanout->hasher.context, pass->path);
    LIST_INSERT_HEAD(&fanout->passes, pass, link);
    if (!file->size)
        end_pass(fanout, pass, true);
    record->pass = file->size ? pass : NULL;
    record->sum = (struct digest){0};
    pthread_mutex_lock(&fanout->lock);
    record->fingerprint = file->fingerprint;
    record->serial = ++fanout->serials;
    record->size = file->size;
    record->read = 0;
    pthread_mutex_unlock(&fanout->lock);
    pthread_mutex_unlock(&fanout->hashing);
    return true;
}

/* With `reading` held. NULL with errno set, to 0 if the file has shrunk. */
static struct fanout_block *read_block(struct fanout *fanout, struct record *record, int fd,
                                       uint64_t end)
{
    size_t size = record->size - record->read < BLOCK ? record->size - record->read : BLOCK;
    struct fanout_block *block = fanout_block_new(record->serial, record->read, size);
    ssize_t got = file_read_at(fd, block->bytes, size, block->offset);
    if (got != (ssize_t)size) {
        int number = got < 0 ? errno : 0;
        fanout_block_release(block);
        errno = number;
        return NULL;
    }
    /* No job asks for a hole. */
    bool passed_over = block->offset + size < end && source_is_zeros(block->bytes, size);
    pthread_mutex_lock(&fanout->lock);
    record->read += size;
    fanout_blocks_keep(&fanout->blocks, block, passed_over ? 0 : fanout->keeping_up);
    pthread_mutex_unlock(&fanout->lock);
    return block;
}

/* Lets go of `reading`. */
static void hash_block(struct fanout *fanout, struct record *record, struct fanout_block *block)
{
    bool last = is_whole(record);
    pthread_mutex_lock(&fanout->hashing);
    pthread_mutex_unlock(&fanout->reading);
    assert(record->pass); /* it lasts until the last block is hashed */
    fanout->hasher.add(record->pass->state, block->bytes, block->size);
    source_sum(&record->sum, block->bytes, block->size, block->offset);
    if (last) {
        end_pass(fanout, record->pass, true);
        record->pass = NULL;
    }
    pthread_mutex_unlock(&fanout->hashing);
    pthread_mutex_lock(&fanout->lock);
    fanout_block_release(block);
    pthread_mutex_unlock(&fanout->lock);
}

/* Takes the first reading one step further, unless another job has. Fails like read_block. */
static bool advance(struct fanout *fanout, struct record *record, const struct fanout_file *file,
                    uint64_t end)
{
    struct fanout_block *block = NULL;
    pthread_mutex_lock(&fanout->reading);
    bool ok =
        !is_unread(record, file, end) ||
        (is_current(record, file) ? (block = read_block(fanout, record, file->fd, end)) != NULL
                                  : begin(fanout, record, file));
    if (block)
        hash_block(fanout, record, block);
    else
        pthread_mutex_unlock(&fanout->reading);
    return ok;
}

static bool read_up_to(struct fanout_member *member, struct record *record,
                       const struct fanout_file *file, uint64_t end)
{
    struct fanout *fanout = member->fanout;
    for (unsigned versions = 0;;) {
        pthread_mutex_lock(&fanout->lock);
        bool unread = is_unread(record, file, end);
        versions += unread && record->serial && !is_current(record, file);
        if (unread)
            fanout->keeping_up |= member->bit & fanout->present;
        pthread_mutex_unlock(&fanout->lock);
        if (!unread)
            return true;
        /* Another job keeps starting it over, so one of the two has an old version. */
        if (versions > 2) {
            errno = 0;
            return false;
        }
        await_room(member);
        if (!advance(fanout, record, file, end))
            return false;
    }
}

/* For a range within one block. False if that is not in memory. */
static bool copy_kept(struct fanout_member *member, const struct record *record,
                      const struct fanout_file *file, uint8_t *out, size_t size, uint64_t offset)
{
    struct fanout *fanout = member->fanout;
    size_t start = offset % BLOCK;
    pthread_mutex_lock(&fanout->lock);
    struct fanout_block *block =
        is_current(record, file)
            ? fanout_blocks_find(&fanout->blocks, record->serial, offset - start)
            : NULL;
    pthread_mutex_unlock(&fanout->lock);
    if (!block)
        return false;
    bool fits = start + size <= block->size;
    if (fits)
        memcpy(out, block->bytes + start, size);
    pthread_mutex_lock(&fanout->lock);
    fanout->keeping_up |= member->bit & fanout->present;
    if ((member->taken += size) >= FANOUT_PROGRESS) {
        member->taken = 0;
        member->held_up_ms = 0;
    }
    if (start + size >= block->size)
        fanout_blocks_take(&fanout->blocks, block, member->bit);
    fanout_block_release(block);
    pthread_cond_broadcast(&fanout->room);
    pthread_mutex_unlock(&fanout->lock);
    return fits;
}

bool fanout_is_unread(struct fanout_member *member, const struct fanout_file *file, uint64_t end)
{
    const struct record *record = record_of(member->fanout, file->path);
    pthread_mutex_lock(&member->fanout->lock);
    bool unread = is_unread(record, file, end);
    pthread_mutex_unlock(&member->fanout->lock);
    return unread;
}

ssize_t fanout_read(struct fanout_member *member, const struct fanout_file *file, uint8_t *out,
                    size_t size, uint64_t offset)
{
    struct record *record = record_of(member->fanout, file->path);
    size_t done = 0;
    while (done < size) {
        uint64_t at = offset + done;
        size_t piece = BLOCK - at % BLOCK < size - done ? BLOCK - at % BLOCK : size - done;
        if (!read_up_to(member, record, file, at + piece))
            return errno ? -1 : (ssize_t)done;
        ssize_t got = copy_kept(member, record, file, out + done, piece, at)
                          ? (ssize_t)piece
                          : file_read_at(file->fd, out + done, piece, at);
        if (got != (ssize_t)piece)
            return got < 0 ? -1 : (ssize_t)done + got;
        done += piece;
    }
    return (ssize_t)done;
}

bool fanout_confirm(struct fanout_member *member, const struct fanout_file *file, struct digest sum,
                    struct error *error)
{
    struct fanout *fanout = member->fanout;
    struct record *record = record_of(fanout, file->path);
    if (!read_up_to(member, record, file, file->size) && errno)
        return error_system(error, "cannot read the source");
    /* The last block may have been read, and not yet hashed. */
    for (;; clock_sleep_ms(1)) {
        pthread_mutex_lock(&fanout->hashing);
        pthread_mutex_lock(&fanout->lock);
        bool hashed = !is_whole(record) || !record->pass;
        bool same =
            is_whole(record) && record->size == file->size && digest_equal(record->sum, sum);
        pthread_mutex_unlock(&fanout->lock);
        pthread_mutex_unlock(&fanout->hashing);
        if (hashed)
            return same || error_fail(error, CAUSE_CHANGED,
                                      "the source gave other bytes than when it was first read; it "
                                      "has changed, or its reader is faulty");
    }
}
