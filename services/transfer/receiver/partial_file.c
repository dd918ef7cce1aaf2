#include "services/transfer/receiver/partial_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/memory.h"
#include "lib/os/disk.h"
#include "lib/os/fd.h"
#include "lib/os/stat.h"
#include "lib/os/thread.h"
#include "proto/digest.h"
#include "services/transfer/disk/basis.h"
#include "services/transfer/disk/journal.h"
#include "services/transfer/disk/trash_store.h"

/* Writing out as the file grows keeps its last sync short. A file this large also takes the space
 * for its journal first, in case it is the one that fills the disk. */
#define LARGE ((uint64_t)8 << 20)
#define SAMPLE ((size_t)64 << 10)

/* A thread that reads what an earlier run left, while the rest of the file arrives. */
struct resume_check {
    pthread_t thread;
    struct chunk_log log;
    int fd;
    struct ranges kept, sound; /* the thread's, until it is done */
    struct ranges added;       /* in this run */
    bool has_log;
    atomic_bool stop, done;
};

static void *run_check(void *argument)
{
    struct resume_check *check = argument;
    check->has_log =
        chunk_log_verify(&check->log, check->fd, &check->kept, &check->sound, &check->stop);
    check->done = true;
    return NULL;
}

static void add_runs(struct ranges *to, const struct msg_range *runs, size_t count, uint64_t size)
{
    for (size_t i = 0; i < count && runs[i].end <= size; i++)
        ranges_add(to, runs[i].start, runs[i].end);
}

static bool start_check(struct partial_file *partial, const struct msg_journal_record *old)
{
    struct resume_check *check = memory_zeroed(sizeof *check);
    check->log = partial->log;
    check->log.count = old->digests;
    check->fd = partial->fd;
    add_runs(&check->kept, old->have.items, old->have.count, old->size);
    if (!thread_start(&check->thread, "resume check", run_check, check, &(struct error){0})) {
        ranges_free(&check->kept);
        free(check);
        return false;
    }
    partial->log.count = old->digests;
    partial->check = check;
    return true;
}

static void stop_check(struct partial_file *partial)
{
    struct resume_check *check = partial->check;
    if (!check)
        return;
    check->stop = true;
    pthread_join(check->thread, NULL);
    ranges_free(&check->kept);
    ranges_free(&check->sound);
    ranges_free(&check->added);
    free(check);
    partial->check = NULL;
}

static void name_journal(struct partial_file *partial, const struct destination *dest,
                         const struct msg_frame_open *open)
{
    const char *path = arena_format(&partial->arena, "%s/%s", dest->path, open->entry.path);
    struct home_path journal =
        journal_beside(dest->job->ctx->home, path, partial->incoming.temporary.name);
    partial->journal = arena_text(&partial->arena, journal.path);
    partial->log =
        (struct chunk_log){.path = arena_text(&partial->arena, journal_digests(journal.path).path),
                           .source = open->source};
    partial->record = (struct msg_journal_record){.path = path,
                                                  .peer = dest->job->request.peer,
                                                  .source = open->source,
                                                  .size = open->entry.size};
}

/* All that can be checked here of a journal that has no digests. */
static bool has_sample(int fd, const struct msg_journal_record *old)
{
    uint8_t bytes[SAMPLE] = {0};
    uint64_t end = old->have.count ? old->have.items->end : 0;
    uint64_t size = end ? end - old->have.items->start : 0;
    size = size < SAMPLE ? size : SAMPLE;
    file_read_at(fd, bytes, size, end - size);
    return digest_equal(digest_of(bytes, size), old->sample);
}

static bool resume(struct partial_file *partial, bool recheck, bool can_recheck,
                   struct ranges *have)
{
    struct msg_journal_record old;
    struct stat status;
    if (!journal_read(partial->journal, &old, &partial->arena) || !old.have.count ||
        old.size != partial->record.size || !digest_equal(old.source, partial->record.source) ||
        strcmp(old.path, partial->record.path) != 0 || strcmp(old.peer, partial->record.peer) != 0)
        return false;
    partial->fd = openat(partial->folder, partial->incoming.temporary.name,
                         O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (partial->fd < 0)
        return false;
    recheck = recheck || (!old.digests && can_recheck);
    if (fstat(partial->fd, &status) < 0 || !S_ISREG(status.st_mode) || status.st_nlink != 1 ||
        (uint64_t)status.st_size < old.length || disk_birth(partial->fd) != old.birth ||
        !(recheck || (old.digests ? start_check(partial, &old) : has_sample(partial->fd, &old)))) {
        close(partial->fd);
        partial->fd = -1;
        return false;
    }
    if (!recheck)
        add_runs(have, old.have.items, old.have.count, old.size);
    partial->incoming.inode = status.st_ino;
    partial->journaled = partial->resumed = true;
    partial->recheck = recheck;
    partial->record.serial = old.serial;
    partial->record.birth = old.birth;
    return true;
}

/* `rclone mount` and the like write a file only from start to end. A zero that is written out of
 * turn tells, and is harmless where it works. */
static bool can_seek(struct destination *dest, const struct folder *folder, int fd)
{
    if (destination_is_native(dest, folder) || dest->seekable == folder->device)
        return true;
    bool seeks = pwrite(fd, "", 1, 1) == 1 || !(errno == ESPIPE || errno == EINVAL ||
                                                disk_is_unsupported(errno) || errno == EPERM);
    *(seeks ? &dest->seekable : &dest->unseekable) = folder->device;
    return seeks;
}

static bool begin(struct partial_file *partial, struct destination *dest, struct folder *folder,
                  struct error *error)
{
    /* A journal must never outlive the file that it describes. */
    if (partial->journal && !file_remove(partial->journal, error))
        return false;
    partial->in_order = dest->unseekable == folder->device;
    partial->fd = incoming_create(&partial->incoming, folder, error);
    if (partial->fd >= 0 && !partial->in_order && !can_seek(dest, folder, partial->fd)) {
        /* rclone finishes a file that holds nothing only after close() has returned, and would then
         * put it in the place of the next one. */
        file_write_all(partial->fd, "", 1);
        close(partial->fd);
        partial->in_order = true;
        partial->fd = incoming_create(&partial->incoming, folder, error);
    }
    if (partial->fd < 0)
        return false;
    if (partial->in_order)
        partial->journal = NULL;
    partial->record.birth = disk_birth(partial->fd);
    struct error ignored;
    if (partial->journal && partial->record.size >= LARGE)
        journal_write(partial->journal, &partial->record, false, &ignored);
    return true;
}

static void end(struct partial_file *partial)
{
    stop_check(partial);
    if (partial->fd >= 0)
        close(partial->fd);
    if (partial->folder >= 0)
        close(partial->folder);
    incoming_keep(&partial->incoming);
    reorder_free(&partial->reorder);
    buffer_free(&partial->log.pending);
    arena_free(&partial->arena);
    *partial = (struct partial_file){.fd = -1, .folder = -1};
}

/* Notes the file's change time. Unless `ours`, a new one means that another program wrote. */
static void watch(struct partial_file *partial, bool ours)
{
    struct stat status;
    if (!partial->watched || fstat(partial->fd, &status) < 0)
        return;
    struct timespec changed = stat_changed(&status);
    if (!ours &&
        (changed.tv_sec != partial->changed.tv_sec || changed.tv_nsec != partial->changed.tv_nsec))
        partial->disturbed = true;
    partial->changed = changed;
}

bool partial_file_open(struct partial_file *partial, struct destination *dest,
                       struct folder *folder, const struct msg_frame_open *open,
                       struct ranges *have, struct error *error)
{
    *partial = (struct partial_file){.fd = -1,
                                     .folder = -1,
                                     .sparse = open->entry.sparse,
                                     .size = open->entry.sparse ? 0 : open->entry.size};
    destination_journal(dest);
    if (!incoming_lock(&partial->incoming, folder, open->entry.path, &dest->owner, error))
        return false;
    if (open->source.low || open->source.high)
        name_journal(partial, dest, open);
    partial->folder = fcntl(folder->fd, F_DUPFD_CLOEXEC, 0);
    bool ok = partial->folder >= 0
                  ? (partial->journal && resume(partial, open->recheck, dest->can_recheck, have)) ||
                        begin(partial, dest, folder, error)
                  : error_system(error, "cannot open the destination");
    if (!ok) {
        end(partial);
        return false;
    }
    bool native = destination_is_native(dest, folder);
    if (!native)
        trash_reserve(partial->fd, partial->size);
    /* Elsewhere, each look would be a round trip, or flush the file. */
    partial->watched = native && partial->journal;
    watch(partial, true);
    return true;
}

static bool write_data(struct partial_file *partial, struct blob data, uint64_t offset,
                       struct error *error)
{
    bool sparse = partial->sparse && !partial->resumed && !partial->in_order;
    if (!incoming_write(partial->fd, data, offset, sparse, partial->size, error))
        return false;
    partial->unflushed += data.size;
    if (partial->unflushed >= LARGE) {
        disk_write_behind(partial->fd);
        partial->unflushed = 0;
    }
    return true;
}

/* A resumed file may hold bytes that its journal does not name. */
static bool write_hole(struct partial_file *partial, uint64_t offset, uint64_t size,
                       struct error *error)
{
    static const uint8_t zeros[65536];
    struct basis own = {.fd = partial->fd};
    struct buffer scratch = {0};
    bool ok = true;
    for (uint64_t stop = offset + size; ok && partial->resumed && offset < stop; offset += size) {
        bool hole;
        size = disk_extent(partial->fd, offset, stop, &hole) - offset;
        size = hole || size < sizeof zeros ? size : sizeof zeros;
        ok =
            hole ||
            basis_has(&own,
                      &(struct msg_frame_chunk){.kind = CHUNK_HOLE, .offset = offset, .size = size},
                      &scratch) ||
            incoming_write(partial->fd, (struct blob){zeros, size}, offset, false, 0, error);
    }
    buffer_free(&scratch);
    return ok;
}

static bool write_in_order(struct partial_file *partial, const struct msg_frame_chunk *chunk,
                           struct blob data, struct error *error)
{
    struct reorder *reorder = &partial->reorder;
    if (chunk->kind == CHUNK_HOLE)
        return error_fail(error, CAUSE_PEER_TOO_OLD,
                          "the destination cannot seek, and the sender does not know what to do "
                          "about that; upgrade Fourwire there");
    if (chunk->offset != reorder->next)
        return reorder_hold(reorder, chunk->offset, data) ||
               error_fail(error, CAUSE_CHANGED,
                          "the destination cannot seek, and too much arrived out of order; try "
                          "--streams 1");
    for (; data.size; data = reorder_advance(reorder, data.size)) {
        if (!write_data(partial, data, reorder->next, error))
            return false;
    }
    return true;
}

bool partial_file_add(struct partial_file *partial, const struct msg_frame_chunk *chunk,
                      struct blob data, struct error *error)
{
    if (partial->in_order)
        return write_in_order(partial, chunk, data, error);
    watch(partial, false);
    bool ok = chunk->kind == CHUNK_HOLE ? write_hole(partial, chunk->offset, chunk->size, error)
                                        : write_data(partial, data, chunk->offset, error);
    watch(partial, true);
    if (ok && partial->journal)
        chunk_log_add(&partial->log, chunk);
    if (ok && partial->check)
        ranges_add(&partial->check->added, chunk->offset, chunk->offset + chunk->size);
    return ok;
}

bool partial_file_add_old(struct partial_file *partial, const struct msg_frame_chunk *chunk,
                          struct blob data, struct old_file *old, uint64_t old_offset,
                          struct error *error)
{
    if (partial->in_order)
        return partial_file_add(partial, chunk, data, error);
    watch(partial, false);
    enum old_file_cloning cloning = old_file_clone(old, old_offset, partial->fd, chunk);
    bool ok = cloning != OLD_FILE_SPOILED ||
              incoming_write(partial->fd, data, chunk->offset, false, partial->size, error);
    watch(partial, true);
    return ok && partial_file_add(partial, chunk,
                                  cloning == OLD_FILE_NOT_CLONED ? data : (struct blob){0}, error);
}

enum partial_file_health partial_file_health(struct partial_file *partial, struct ranges *have)
{
    struct resume_check *check = partial->check;
    if (check && !check->done)
        return PARTIAL_FILE_CHECKING;
    bool damaged = check && ranges_total(&check->sound) != ranges_total(&check->kept);
    if (damaged)
        have->count = 0;
    /* What this run has added to an unusable log could never be verified either. */
    if (damaged && check->has_log) {
        add_runs(have, check->sound.items, check->sound.count, UINT64_MAX);
        add_runs(have, check->added.items, check->added.count, UINT64_MAX);
    }
    stop_check(partial);
    watch(partial, false);
    return damaged || partial->disturbed ? PARTIAL_FILE_DAMAGED : PARTIAL_FILE_SOUND;
}

void partial_file_record(struct partial_file *partial, const struct ranges *have, uint64_t length)
{
    struct error error;
    partial->record.length = length;
    partial->record.digests = partial->log.count;
    partial->record.have.items = have->items;
    partial->record.have.count = have->count;
    if (journal_write(partial->journal, &partial->record, true, &error))
        partial->journaled = true;
    else
        log_debug("%s", error.text);
    partial->record.have.count = 0;
}

void partial_file_keep(struct partial_file *partial, const struct ranges *have)
{
    struct stat status;
    int log = partial->journal && have && have->count ? chunk_log_flush(&partial->log) : -1;
    if (log >= 0 && fstat(partial->fd, &status) == 0 && fd_sync_data(partial->fd) &&
        fd_sync_data(log))
        partial_file_record(partial, have, (uint64_t)status.st_size);
    if (log >= 0)
        close(log);
    if (partial->journaled)
        end(partial);
    else
        partial_file_drop(partial);
}

void partial_file_drop(struct partial_file *partial)
{
    incoming_discard_in(&partial->incoming, partial->folder);
    partial_file_forget(partial);
}

void partial_file_forget(struct partial_file *partial)
{
    if (partial->journal)
        journal_remove(partial->journal);
    end(partial);
}
