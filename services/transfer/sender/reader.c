#include "services/transfer/sender/reader.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/memory.h"
#include "lib/base/xattrs.h"
#include "lib/os/storage.h"
#include "services/transfer/disk/fanout.h"
#include "services/transfer/disk/ownership.h"
#include "services/transfer/disk/read_ahead.h"
#include "services/transfer/disk/sidecar.h"

/* File times move in ticks: up to 10 ms, or 2 s on FAT. A write in the tick of our first look would
 * leave the fingerprint as it was, so a file that changed within the last tick is read only after
 * it. */
#define TICK_MS 10
#define COARSE_TICK_MS 2000
/* Between the two readings of a file that has a writer, so that one who was interrupted in the
 * middle of a change gets to go on. */
#define WRITER_PAUSE_MS 50
/* The second reading of a large file goes in steps, between which its stream is served. */
#define REREAD_STEP_CHUNKS 8
/* One small file in so many is looked for in the cache before it is read. */
#define CACHE_SAMPLE 32

void reader_init(struct reader *reader, struct job *job)
{
    *reader = (struct reader){.job = job};
    folder_init(&reader->folder, -1);
}

static void leave_base(struct reader *reader)
{
    int root = reader->folder.root;
    folder_free(&reader->folder);
    if (root >= 0)
        close(root);
    free(reader->base);
    reader->base = NULL;
    folder_init(&reader->folder, -1);
}

void reader_free(struct reader *reader)
{
    leave_base(reader);
    buffer_free(&reader->xattrs.values);
    buffer_free(&reader->ownership);
    buffer_free(&reader->scratch);
}

/* Sets `inner`, and opens the base that it is beneath. */
static bool locate(struct reader *reader, const struct source_root *root, const char *path)
{
    stpcpy(stpcpy(reader->inner, root->inner), path + strlen(root->name));
    if (reader->base && strcmp(reader->base, root->base) == 0)
        return true;
    leave_base(reader);
    int base =
        root->held ? fcntl(*root->held, F_DUPFD_CLOEXEC, 0) : disk_open_for_search(root->base);
    if (base < 0)
        return error_system(&reader->error, "cannot read the source");
    reader->base = memory_text(root->base);
    folder_init(&reader->folder, base);
    return true;
}

int reader_enter(struct reader *reader, const struct source_root *root, const char *path,
                 const char **leaf)
{
    if (!locate(reader, root, path))
        return -1;
    int folder = folder_enter(&reader->folder, reader->inner, leaf, &reader->error);
    if (folder < 0)
        error_prepend(&reader->error, "at the source");
    return folder;
}

uint64_t reader_extent(int fd, uint64_t offset, uint64_t size, bool *hole)
{
    uint64_t end = disk_extent(fd, offset, size, hole), whole = end - end % SOURCE_BLOCK;
    if (end == size || end == whole)
        return end;
    *hole = *hole && whole > offset;
    end = *hole ? whole : whole + SOURCE_BLOCK;
    return end < size ? end : size;
}

static struct disk_traits traits_of(struct reader *reader, const struct item *item, int fd)
{
    if (!reader->has_traits || reader->device != item->device) {
        reader->traits = disk_traits(fd);
        reader->has_drive = false;
    }
    reader->has_traits = true;
    reader->device = item->device;
    return reader->traits;
}

enum disk_writers reader_writers(struct reader *reader, const struct item *item, int fd)
{
    if (item->unsized)
        return DISK_NO_WRITER;
    enum disk_writers writers = disk_writers(fd, traits_of(reader, item, fd), item->changed);
    /* A fan-out reads a card once, so only a writer that is known brings a second reading. */
    return writers == DISK_MAYBE_WRITER && reader->job->fanout ? DISK_NO_WRITER : writers;
}

static void wait_out_tick(struct timespec changed)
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

static enum verdict changed(struct reader *reader)
{
    error_fail(&reader->error, CAUSE_CHANGED, "the source changed while it was being sent");
    return VERDICT_CHANGED;
}

static enum verdict unreadable(struct reader *reader)
{
    folder_fail(&reader->error, "cannot read the source");
    return VERDICT_FAILED;
}

static enum verdict check_unchanged(struct reader *reader, const struct item *item, int fd)
{
    struct stat status;
    if (item->unsized)
        return VERDICT_DONE;
    if (fstat(fd, &status) < 0)
        return unreadable(reader);
    return digest_equal(source_fingerprint(&status), item->fingerprint) ? VERDICT_DONE
                                                                        : changed(reader);
}

/* The open does not wait, but it has asked the holder of a lease to let go. */
static enum verdict open_entry(struct reader *reader, const struct item *item, int *fd)
{
    const char *leaf;
    int folder = reader_enter(reader, item->root, item->entry.path, &leaf);
    *fd = folder < 0
              ? -1
              : openat(folder, leaf, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (*fd >= 0 || folder < 0)
        return *fd >= 0 ? VERDICT_DONE : VERDICT_FAILED;
    if (errno != EWOULDBLOCK)
        return unreadable(reader);
    error_fail(&reader->error, CAUSE_WOULD_BLOCK, "another program holds a lease on the source");
    return VERDICT_BUSY;
}

static enum verdict take_snapshot(struct reader *reader, struct item *item, int *fd)
{
    uint64_t size;
    int copy = source_snapshot(*fd, reader->job->ctx->home->state, &reader->job->stopped, &size,
                               &reader->error);
    if (copy < 0)
        return VERDICT_FAILED;
    enum verdict verdict = check_unchanged(reader, item, *fd);
    close(*fd);
    *fd = copy;
    item->unsized = verdict == VERDICT_DONE;
    item->entry.size = size;
    item->entry.sparse = false;
    return verdict;
}

static enum verdict look_at(struct reader *reader, struct item *item, bool measure, int *fd)
{
    struct stat status;
    if (fstat(*fd, &status) < 0)
        return unreadable(reader);
    if (!S_ISREG(status.st_mode)) {
        error_fail(&reader->error, CAUSE_WRONG_TYPE, "the source is not a regular file any more");
        return VERDICT_FAILED;
    }
    if (!folder_check_downloaded(&status, "cannot read the source", &reader->error))
        return VERDICT_FAILED;
    item_refresh(item, &status);
    bool wrong = item->unsized ||
                 (measure && source_size_is_wrong(*fd, &status, traits_of(reader, item, *fd)));
    item->unsized = false;
    if (!wrong)
        return VERDICT_DONE;
    /* A file that is growing does not end at its size either. */
    enum verdict verdict = check_unchanged(reader, item, *fd);
    return verdict == VERDICT_DONE ? take_snapshot(reader, item, fd) : verdict;
}

enum verdict reader_open(struct reader *reader, struct item *item, enum reader_look look, int *fd)
{
    enum verdict verdict = open_entry(reader, item, fd);
    if (verdict == VERDICT_DONE && (look != READER_AS_SEEN || item->unsized || item->no_blocks))
        verdict = look_at(reader, item, look == READER_MEASURE || item->no_blocks, fd);
    if (verdict != VERDICT_DONE && *fd >= 0) {
        close(*fd);
        *fd = -1;
    }
    if (verdict == VERDICT_DONE && !item->unsized)
        wait_out_tick(item->changed);
    return verdict;
}

/* Only what is not cached has to be read in order. */
static void note_cache(struct reader *reader, const struct item *item, int fd, bool cold)
{
    traits_of(reader, item, fd);
    if (cold && !reader->has_drive) {
        reader->sequential = storage_is_sequential(fd);
        reader->has_drive = true;
    }
    bool needed = cold && reader->sequential;
    if (reader->turn && reader->turn->needed != needed)
        reader->turn->needed = needed;
}

static bool is_huge(const struct reader *reader, const struct item *item)
{
    return item->entry.size >= READ_AHEAD_HUGE_JOB ||
           job_bytes_found(reader->job) >= READ_AHEAD_HUGE_JOB;
}

void reader_begin(struct reader *reader, struct item *item)
{
    struct open_file *file = item->file;
    file->ahead = read_ahead_new(file->fd, item->entry.size,
                                 (item->entry.sparse ? 0 : READ_AHEAD_FETCH) |
                                     (is_huge(reader, item) ? READ_AHEAD_FORGET : 0) |
                                     (file->reread ? READ_AHEAD_TWICE : 0));
}

static struct fanout_file shared_file(const struct item *item, int fd)
{
    return (struct fanout_file){item->entry.path, item->fingerprint, item->entry.size, fd};
}

/* With `shared` NULL, from the file itself. */
static enum verdict read_range(struct reader *reader, struct fanout_member *shared,
                               const struct item *item, int fd, uint8_t *out, uint64_t offset,
                               size_t size)
{
    struct fanout_file file = shared_file(item, fd);
    /* A job that follows another would fetch again what that one has read and let go of. */
    if (item->file && (!shared || fanout_is_unread(shared, &file, offset + size)))
        note_cache(reader, item, fd, read_ahead_advance(item->file->ahead, offset, size));
    ssize_t got = shared ? fanout_read(shared, &file, out, size, offset)
                         : file_read_at(fd, out, size, offset);
    if (got < 0)
        return unreadable(reader);
    return (size_t)got < size ? changed(reader) : check_unchanged(reader, item, fd);
}

enum verdict reader_read(struct reader *reader, const struct item *item, int fd, uint8_t *out,
                         uint64_t offset, size_t size)
{
    return read_range(reader, reader->job->fanout, item, fd, out, offset, size);
}

static enum verdict confirm_shared(struct reader *reader, const struct item *item, int fd,
                                   struct digest sum)
{
    struct fanout_file file = shared_file(item, fd);
    if (fanout_confirm(reader->job->fanout, &file, sum, &reader->error))
        return VERDICT_DONE;
    return reader->error.cause == CAUSE_CHANGED ? VERDICT_CHANGED : VERDICT_FAILED;
}

static enum verdict read_all_shared(struct reader *reader, const struct item *item, int fd,
                                    uint8_t *out)
{
    struct digest sum = {0};
    enum verdict verdict = reader_read(reader, item, fd, out, 0, item->entry.size);
    if (verdict != VERDICT_DONE)
        return verdict;
    source_sum(&sum, out, item->entry.size, 0);
    return confirm_shared(reader, item, fd, sum);
}

static enum verdict read_all_own(struct reader *reader, struct item *item, int fd, uint8_t *out)
{
    size_t size = item->entry.size;
    /* Asking for one byte more shows where the file ends, without another call. */
    ssize_t got = pread(fd, out, size + 1, 0);
    if (got >= 0 && (size_t)got < size)
        got = file_read_at(fd, out, size + 1, 0);
    if (got < 0 && errno != ESPIPE)
        return unreadable(reader);
    enum verdict verdict = check_unchanged(reader, item, fd);
    if (verdict == VERDICT_DONE && (size_t)got != size) {
        item->unsized = true;
        return changed(reader);
    }
    return verdict;
}

static enum verdict read_small_file(struct reader *reader, struct item *item, int fd, uint8_t *out)
{
    size_t size = item->entry.size;
    enum disk_writers writers = size ? reader_writers(reader, item, fd) : DISK_NO_WRITER;
    enum verdict verdict = reader->job->fanout ? read_all_shared(reader, item, fd, out)
                                               : read_all_own(reader, item, fd, out);
    if (verdict != VERDICT_DONE || writers == DISK_NO_WRITER)
        return verdict;
    if (writers == DISK_WRITER)
        clock_sleep_ms(WRITER_PAUSE_MS);
    uint8_t *again = buffer_room(&reader->scratch, size);
    verdict = read_range(reader, NULL, item, fd, again, 0, size);
    return verdict == VERDICT_DONE && memcmp(out, again, size) != 0 ? changed(reader) : verdict;
}

enum verdict reader_read_all(struct reader *reader, struct item *item, int fd, uint8_t *out)
{
    size_t size = item->entry.size;
    if (size && (reader->forgets || reader->small_files++ % CACHE_SAMPLE == 0)) {
        bool cold = !storage_is_cached(fd, 0, size);
        note_cache(reader, item, fd, cold);
        reader->forgets = cold && is_huge(reader, item);
    }
    enum verdict verdict = read_small_file(reader, item, fd, out);
    if (reader->forgets)
        storage_forget(fd, 0, size);
    return verdict;
}

static enum verdict reread_chunk(struct reader *reader, struct item *item, uint8_t *bytes)
{
    struct open_file *file = item->file;
    uint64_t offset = file->second.offset, end = item->entry.size;
    bool hole = false;
    if (item->entry.sparse && !file->second.hasher)
        end = reader_extent(file->fd, offset, end, &hole);
    size_t size = end - offset < LIMIT_CHUNK ? end - offset : LIMIT_CHUNK;
    enum verdict verdict =
        hole ? VERDICT_DONE : read_range(reader, NULL, item, file->fd, bytes, offset, size);
    if (verdict == VERDICT_DONE && !hole) {
        source_sum(&file->second.sum, bytes, size, offset);
        manifest_hash_add(file->second.hasher, bytes, size);
    }
    file->second.offset = hole ? end : offset + size;
    return verdict;
}

/* Every byte's first reading came before any second one. So if the two agree, what was sent is what
 * the file held at the moment between them. */
enum verdict reader_reread(struct reader *reader, struct item *item)
{
    struct open_file *file = item->file;
    if (!file->second.offset) {
        read_ahead_rewind(file->ahead);
        file->second.hasher = manifest_hash_begin(reader->job->manifest);
        if (file->may_change && reader_writers(reader, item, file->fd) == DISK_WRITER)
            clock_sleep_ms(WRITER_PAUSE_MS);
    }
    uint8_t *bytes = buffer_room(&reader->scratch, LIMIT_CHUNK);
    for (int i = 0; i < REREAD_STEP_CHUNKS && file->second.offset < item->entry.size; i++) {
        enum verdict verdict = reread_chunk(reader, item, bytes);
        if (verdict != VERDICT_DONE)
            return verdict;
    }
    if (file->second.offset < item->entry.size)
        return VERDICT_DONE;
    item->hash = manifest_hash_end(file->second.hasher);
    file->second.hasher = NULL;
    return digest_equal(file->sum, file->second.sum) ? VERDICT_DONE : changed(reader);
}

enum verdict reader_check_end(struct reader *reader, struct item *item)
{
    const struct open_file *file = item->file;
    /* On some file systems, a writer that came after the file was opened may have left no trace. */
    if (!file->reread && !item->unsized && !traits_of(reader, item, file->fd).dates_pages &&
        reader_writers(reader, item, file->fd) == DISK_WRITER) {
        item->had_writer = true;
        return changed(reader);
    }
    enum verdict verdict = check_unchanged(reader, item, file->fd);
    return verdict == VERDICT_DONE && reader->job->fanout
               ? confirm_shared(reader, item, file->fd, file->sum)
               : verdict;
}

static enum verdict add_sidecar(struct reader *reader, const struct item *item,
                                struct msg_entry *entry)
{
    const char *leaf;
    struct buffer list = {0}, *own = &reader->xattrs.values;
    int folder = reader_enter(reader, item->root, item->entry.path, &leaf);
    if (folder < 0)
        return VERDICT_FAILED;
    enum sidecar_state found = sidecar_read(folder, leaf, item->root->access, &list);
    if (found == SIDECAR_UNREADABLE) {
        folder_fail(&reader->error, "cannot read the " SIDECAR_PREFIX " file with its attributes");
        return VERDICT_FAILED;
    }
    if (found == SIDECAR_FOUND) {
        if (!sidecar_merge(&list, xattrs_of(own)))
            error_fail(&reader->error, CAUSE_DIFFERS,
                       "it and its " SIDECAR_PREFIX " file differ in an attribute; %s was sent",
                       disk_is_mac() ? "its own" : "that file's");
        entry->xattrs_known = entry->xattrs_known || !reader->error.fault;
        buffer_free(own);
        *own = list;
    } else {
        buffer_free(&list);
    }
    return VERDICT_DONE;
}

enum verdict reader_attributes(struct reader *reader, const struct item *item, int fd,
                               struct msg_entry *entry)
{
    bool reopen = fd < 0 || item->unsized;
    enum verdict verdict = reopen ? open_entry(reader, item, &fd) : VERDICT_DONE;
    if (verdict != VERDICT_DONE)
        return verdict;
    struct disk_xattrs *xattrs = &reader->xattrs;
    xattrs->values.size = 0;
    xattrs->mode = (mode_t)entry->mode;
    xattrs->has_acl = xattrs->over_limit = false;
    size_t limit = reader->has_mac ? LIMIT_MAC_XATTRS : LIMIT_XATTRS;
    reader->error.fault = FAULT_NONE;
    entry->xattrs_known = disk_read_xattrs(fd, limit, xattrs);
    /* On a Mac its resource fork may be among them; what the system withholds is never that. */
    bool fails = !entry->xattrs_known && disk_is_mac() && errno != EPERM;
    if (fails)
        folder_fail(&reader->error, "cannot read its attributes at the source");
    else if (!entry->xattrs_known && errno != ENOTSUP)
        error_system(&reader->error,
                     "some extended attributes were left behind: cannot read them at the source");
    fails = fails || !ownership_read(fd, &reader->job->request.options, &reader->ownership, entry,
                                     &reader->error);
    if (reopen)
        close(fd);
    if (fails || (reader->has_mac && add_sidecar(reader, item, entry) != VERDICT_DONE))
        return VERDICT_FAILED;
    entry->xattrs = (struct blob){xattrs->values.data, xattrs->values.size};
    entry->mode = xattrs->mode;
    if (!xattrs->over_limit && xattrs->values.size <= limit)
        return VERDICT_DONE;
    if (reader->has_mac)
        error_fail(&reader->error, CAUSE_LIMIT,
                   "its resource fork and extended attributes are over the limit of %d MiB",
                   LIMIT_MAC_XATTRS >> 20);
    else
        error_fail(&reader->error, CAUSE_LIMIT,
                   "its extended attributes are over the limit of %d KiB", LIMIT_XATTRS >> 10);
    return VERDICT_FAILED;
}

enum verdict reader_link_owner(struct reader *reader, const struct item *item,
                               struct msg_entry *entry)
{
    const char *leaf;
    struct stat status;
    if (entry->type != ENTRY_SYMLINK || !reader->job->request.options.owners)
        return VERDICT_DONE;
    int folder = reader_enter(reader, item->root, item->entry.path, &leaf);
    if (folder < 0)
        return VERDICT_FAILED;
    if (fstatat(folder, leaf, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return unreadable(reader);
    ownership_read_link(&status, &reader->ownership, entry);
    return VERDICT_DONE;
}
