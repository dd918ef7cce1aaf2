#include "services/transfer/sender/source.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/memory.h"
#include "lib/os/disk.h"
#include "services/transfer/disk/fingerprint.h"

/* File times move in ticks: up to 10 ms, or 2 s on FAT. A write in the tick of our first look would
 * leave the fingerprint as it was, so a file that young is given time to grow old. */
#define TICK_MS 10
#define COARSE_TICK_MS 2000
/* Between the two readings of a file that has a writer, so that one who was interrupted in the
 * middle of a change gets to go on. */
#define WRITER_PAUSE_MS 50
/* The second reading of a large file goes in steps, between which its stream is served. */
#define REREAD_STEP_CHUNKS 8

void source_init(struct source *source, struct job *job)
{
    *source = (struct source){.job = job};
    folder_init(&source->folder, -1);
}

static void leave_base(struct source *source)
{
    int root = source->folder.root;
    folder_free(&source->folder);
    if (root >= 0)
        close(root);
    free(source->base);
    source->base = NULL;
    folder_init(&source->folder, -1);
}

void source_free(struct source *source)
{
    leave_base(source);
    buffer_free(&source->xattrs.values);
    buffer_free(&source->scratch);
}

/* Sets `inner`, and opens the base that it is beneath. */
static bool locate(struct source *source, const struct origin *origin, const char *path)
{
    stpcpy(stpcpy(source->inner, origin->inner), path + strlen(origin->name));
    if (source->base && strcmp(source->base, origin->base) == 0)
        return true;
    leave_base(source);
    int root = origin->held ? fcntl(*origin->held, F_DUPFD_CLOEXEC, 0)
                            : disk_open_for_search(origin->base);
    if (root < 0)
        return error_system(&source->error, "cannot read the source");
    source->base = memory_text(origin->base);
    folder_init(&source->folder, root);
    return true;
}

int source_enter(struct source *source, const struct origin *origin, const char *path,
                 const char **leaf)
{
    if (!locate(source, origin, path))
        return -1;
    int folder = folder_enter(&source->folder, source->inner, leaf, &source->error);
    if (folder < 0)
        error_prepend(&source->error, "at the source");
    return folder;
}

uint64_t source_extent(int fd, uint64_t offset, uint64_t size, bool *hole)
{
    uint64_t end = disk_extent(fd, offset, size, hole), whole = end - end % SOURCE_BLOCK;
    if (end == size || end == whole)
        return end;
    *hole = *hole && whole > offset;
    end = *hole ? whole : whole + SOURCE_BLOCK;
    return end < size ? end : size;
}

static struct disk_traits traits_of(struct source *source, const struct item *item, int fd)
{
    if (!source->has_traits || source->device != item->device)
        source->traits = disk_traits(fd);
    source->has_traits = true;
    source->device = item->device;
    return source->traits;
}

enum disk_writers source_writers(struct source *source, const struct item *item, int fd)
{
    return item->unsized ? DISK_NO_WRITER
                         : disk_writers(fd, traits_of(source, item, fd), item->changed);
}

static void let_age(struct timespec changed)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    int64_t tick = changed.tv_nsec ? TICK_MS : COARSE_TICK_MS;
    if (changed.tv_sec > now.tv_sec || changed.tv_sec < now.tv_sec - 3)
        return;
    int64_t age = (now.tv_sec - changed.tv_sec) * 1000 + (now.tv_nsec - changed.tv_nsec) / 1000000;
    if (age >= 0 && age < tick)
        clock_sleep_ms(tick - age);
}

static enum verdict changed(struct source *source)
{
    error_fail(&source->error, CAUSE_CHANGED, "the source changed while it was being sent");
    return VERDICT_CHANGED;
}

static enum verdict unreadable(struct source *source)
{
    error_system(&source->error, "cannot read the source");
    return VERDICT_FAILED;
}

static enum verdict check_unchanged(struct source *source, const struct item *item, int fd)
{
    struct stat status;
    if (item->unsized)
        return VERDICT_DONE;
    if (fstat(fd, &status) < 0)
        return unreadable(source);
    return digest_equal(fingerprint_of(&status), item->source) ? VERDICT_DONE : changed(source);
}

/* The open does not wait, but it has asked the holder of a lease to let go. */
static enum verdict open_entry(struct source *source, const struct item *item, int *fd)
{
    const char *leaf;
    int folder = source_enter(source, item->origin, item->entry.path, &leaf);
    *fd = folder < 0
              ? -1
              : openat(folder, leaf, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (*fd >= 0 || folder < 0)
        return *fd >= 0 ? VERDICT_DONE : VERDICT_FAILED;
    if (errno != EWOULDBLOCK)
        return unreadable(source);
    error_fail(&source->error, CAUSE_WOULD_BLOCK, "another program holds a lease on the source");
    return VERDICT_BUSY;
}

static enum verdict take_snapshot(struct source *source, struct item *item, int *fd)
{
    uint64_t size;
    int copy = source_snapshot(*fd, source->job->ctx->home->state, &source->job->stopped, &size,
                               &source->error);
    if (copy < 0)
        return VERDICT_FAILED;
    enum verdict verdict = check_unchanged(source, item, *fd);
    close(*fd);
    *fd = copy;
    item->unsized = verdict == VERDICT_DONE;
    item->entry.size = size;
    item->entry.sparse = false;
    return verdict;
}

static enum verdict look_at(struct source *source, struct item *item, bool measure, int *fd)
{
    struct stat status;
    if (fstat(*fd, &status) < 0)
        return unreadable(source);
    if (!S_ISREG(status.st_mode)) {
        error_fail(&source->error, CAUSE_WRONG_TYPE, "the source is not a regular file any more");
        return VERDICT_FAILED;
    }
    item_refresh(item, &status);
    bool wrong = item->unsized ||
                 (measure && source_size_is_wrong(*fd, &status, traits_of(source, item, *fd)));
    item->unsized = false;
    if (!wrong)
        return VERDICT_DONE;
    /* A file that is growing does not end at its size either. */
    enum verdict verdict = check_unchanged(source, item, *fd);
    return verdict == VERDICT_DONE ? take_snapshot(source, item, fd) : verdict;
}

enum verdict source_open(struct source *source, struct item *item, enum source_look look, int *fd)
{
    enum verdict verdict = open_entry(source, item, fd);
    if (verdict == VERDICT_DONE && (look != SOURCE_AS_SEEN || item->unsized || item->no_blocks))
        verdict = look_at(source, item, look == SOURCE_MEASURE || item->no_blocks, fd);
    if (verdict != VERDICT_DONE && *fd >= 0) {
        close(*fd);
        *fd = -1;
    }
    if (verdict == VERDICT_DONE && !item->unsized)
        let_age(item->changed);
    return verdict;
}

enum verdict source_read(struct source *source, const struct item *item, int fd, uint8_t *out,
                         uint64_t offset, size_t size)
{
    ssize_t got = file_read_at(fd, out, size, offset);
    if (got < 0)
        return unreadable(source);
    return (size_t)got < size ? changed(source) : check_unchanged(source, item, fd);
}

enum verdict source_read_all(struct source *source, struct item *item, int fd, uint8_t *out)
{
    size_t size = item->entry.size;
    enum disk_writers writers = size ? source_writers(source, item, fd) : DISK_NO_WRITER;
    /* Asking for one byte more shows where the file ends, without another call. */
    ssize_t got = pread(fd, out, size + 1, 0);
    if (got >= 0 && (size_t)got < size)
        got = file_read_at(fd, out, size + 1, 0);
    if (got < 0 && errno != ESPIPE)
        return unreadable(source);
    enum verdict verdict = check_unchanged(source, item, fd);
    if (verdict == VERDICT_DONE && (size_t)got != size) {
        item->unsized = true;
        return changed(source);
    }
    if (verdict != VERDICT_DONE || writers == DISK_NO_WRITER)
        return verdict;
    if (writers == DISK_WRITER)
        clock_sleep_ms(WRITER_PAUSE_MS);
    uint8_t *again = buffer_room(&source->scratch, size);
    verdict = source_read(source, item, fd, again, 0, size);
    return verdict == VERDICT_DONE && memcmp(out, again, size) != 0 ? changed(source) : verdict;
}

static enum verdict reread_chunk(struct source *source, struct item *item, uint8_t *bytes)
{
    struct spread *spread = item->spread;
    uint64_t offset = spread->second.offset, end = item->entry.size;
    bool hole = false;
    if (item->entry.sparse && !spread->second.hasher)
        end = source_extent(spread->fd, offset, end, &hole);
    size_t size = end - offset < LIMIT_CHUNK ? end - offset : LIMIT_CHUNK;
    enum verdict verdict =
        hole ? VERDICT_DONE : source_read(source, item, spread->fd, bytes, offset, size);
    if (verdict == VERDICT_DONE && !hole) {
        source_sum(&spread->second.sum, bytes, size, offset);
        manifest_hash_add(spread->second.hasher, bytes, size);
    }
    spread->second.offset = hole ? end : offset + size;
    return verdict;
}

/* Every byte's first reading came before any second one. So if the two agree, what was sent is what
 * the file held at the moment between them. */
enum verdict source_reread(struct source *source, struct item *item)
{
    struct spread *spread = item->spread;
    if (!spread->second.offset) {
        spread->second.hasher = manifest_hash_begin(source->job->manifest);
        if (spread->may_change && source_writers(source, item, spread->fd) == DISK_WRITER)
            clock_sleep_ms(WRITER_PAUSE_MS);
    }
    uint8_t *bytes = buffer_room(&source->scratch, LIMIT_CHUNK);
    for (int i = 0; i < REREAD_STEP_CHUNKS && spread->second.offset < item->entry.size; i++) {
        enum verdict verdict = reread_chunk(source, item, bytes);
        if (verdict != VERDICT_DONE)
            return verdict;
    }
    if (spread->second.offset < item->entry.size)
        return VERDICT_DONE;
    item->hash = manifest_hash_end(spread->second.hasher);
    spread->second.hasher = NULL;
    return digest_equal(spread->sum, spread->second.sum) ? VERDICT_DONE : changed(source);
}

enum verdict source_check_end(struct source *source, struct item *item)
{
    const struct spread *spread = item->spread;
    /* On some file systems, a writer that came after the file was opened may have left no trace. */
    if (!spread->reread && !item->unsized && !traits_of(source, item, spread->fd).dates_pages &&
        source_writers(source, item, spread->fd) == DISK_WRITER) {
        item->had_writer = true;
        return changed(source);
    }
    return check_unchanged(source, item, spread->fd);
}

enum verdict source_attributes(struct source *source, const struct item *item, int fd,
                               struct msg_entry *entry)
{
    bool reopen = fd < 0 || item->unsized;
    enum verdict verdict = reopen ? open_entry(source, item, &fd) : VERDICT_DONE;
    if (verdict != VERDICT_DONE)
        return verdict;
    struct disk_xattrs *xattrs = &source->xattrs;
    xattrs->values.size = 0;
    xattrs->mode = (mode_t)entry->mode;
    xattrs->has_acl = false;
    source->error.fault = FAULT_NONE;
    entry->xattrs_known = disk_read_xattrs(fd, LIMIT_XATTRS, xattrs);
    if (!entry->xattrs_known && errno != ENOTSUP)
        error_system(&source->error,
                     "some extended attributes were left behind: cannot read them at the source");
    if (reopen)
        close(fd);
    entry->xattrs = (struct blob){xattrs->values.data, xattrs->values.size};
    entry->mode = xattrs->mode;
    if (xattrs->values.size <= LIMIT_XATTRS)
        return VERDICT_DONE;
    error_fail(&source->error, CAUSE_LIMIT, "its extended attributes are over the limit of %d KiB",
               LIMIT_XATTRS >> 10);
    return VERDICT_FAILED;
}
