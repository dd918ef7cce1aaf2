#include "services/transfer/receiver/partial_file.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/os/disk.h"
#include "proto/digest.h"
#include "services/transfer/disk/journal.h"
#include "services/transfer/disk/trash_store.h"

/* Writing out as the file grows keeps its last sync short. A file this large also takes the space
 * for its journal first, in case it is the one that fills the disk. */
#define LARGE ((uint64_t)8 << 20)
#define SAMPLE ((size_t)64 << 10)

static void name_journal(struct partial_file *partial, const struct destination *dest,
                         const struct msg_frame_open *open)
{
    const char *path = arena_format(&partial->arena, "%s/%s", dest->path, open->entry.path);
    struct home_path journal =
        journal_of(dest->job->ctx->home, path, (size_t)(path_leaf(path) - path) - 1,
                   partial->incoming.temporary.name);
    partial->journal = arena_text(&partial->arena, journal.path);
    partial->record = (struct msg_journal_record){.path = path,
                                                  .peer = dest->job->request.peer,
                                                  .source = open->source,
                                                  .size = open->entry.size};
}

static struct digest sample(int fd, const struct msg_range *runs, size_t count)
{
    uint8_t bytes[SAMPLE] = {0};
    uint64_t size = count ? runs[0].end - runs[0].start : 0;
    size = size < SAMPLE ? size : SAMPLE;
    if (size)
        file_read_at(fd, bytes, size, runs[0].end - size);
    return digest_of(bytes, size);
}

static bool resume(struct partial_file *partial, struct ranges *have)
{
    struct msg_journal_record old;
    struct stat status;
    if (!journal_read(partial->journal, &old, &partial->arena) ||
        old.size != partial->record.size || !digest_equal(old.source, partial->record.source) ||
        strcmp(old.path, partial->record.path) != 0)
        return false;
    int fd = openat(partial->folder, partial->incoming.temporary.name,
                    O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return false;
    if (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode) || status.st_nlink != 1 ||
        (uint64_t)status.st_size < old.length || disk_birth(fd) != old.birth ||
        !digest_equal(sample(fd, old.have.items, old.have.count), old.sample)) {
        close(fd);
        return false;
    }
    for (size_t i = 0; i < old.have.count && old.have.items[i].end <= old.size; i++)
        ranges_add(have, old.have.items[i].start, old.have.items[i].end);
    partial->fd = fd;
    partial->incoming.inode = status.st_ino;
    partial->journaled = partial->resumed = true;
    partial->record.serial = old.serial;
    partial->record.birth = old.birth;
    return true;
}

static bool begin(struct partial_file *partial, struct folder *folder, struct error *error)
{
    /* A journal must never outlive the file that it describes. */
    if (partial->journal && !file_remove(partial->journal, error))
        return false;
    partial->fd = incoming_create(&partial->incoming, folder, error);
    if (partial->fd < 0)
        return false;
    partial->record.birth = disk_birth(partial->fd);
    struct error ignored;
    if (partial->journal && partial->record.size >= LARGE)
        journal_write(partial->journal, &partial->record, false, &ignored);
    return true;
}

static void end(struct partial_file *partial)
{
    if (partial->fd >= 0)
        close(partial->fd);
    if (partial->folder >= 0)
        close(partial->folder);
    incoming_keep(&partial->incoming);
    arena_free(&partial->arena);
    *partial = (struct partial_file){.fd = -1, .folder = -1};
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
    if (!incoming_claim(&partial->incoming, folder, open->entry.path, &dest->claimant, error))
        return false;
    if (open->source.low || open->source.high)
        name_journal(partial, dest, open);
    partial->folder = fcntl(folder->fd, F_DUPFD_CLOEXEC, 0);
    bool ok = partial->folder >= 0
                  ? (partial->journal && resume(partial, have)) || begin(partial, folder, error)
                  : error_system(error, "cannot open the destination");
    if (ok && !dest->native)
        trash_reserve(partial->fd, partial->size);
    if (!ok)
        end(partial);
    return ok;
}

bool partial_file_write(struct partial_file *partial, struct blob data, uint64_t offset,
                        struct error *error)
{
    if (!incoming_write(partial->fd, data, offset, partial->sparse && !partial->resumed,
                        partial->size, error))
        return false;
    partial->unflushed += data.size;
    if (partial->unflushed >= LARGE) {
        disk_write_behind(partial->fd);
        partial->unflushed = 0;
    }
    return true;
}

bool partial_file_clear(struct partial_file *partial, uint64_t offset, uint64_t size,
                        struct error *error)
{
    static const uint8_t zeros[65536];
    for (uint64_t stop = offset + size; partial->resumed && offset < stop;) {
        bool hole;
        uint64_t extent_end = disk_extent(partial->fd, offset, stop, &hole);
        size = hole || extent_end - offset < sizeof zeros ? extent_end - offset : sizeof zeros;
        if (!hole &&
            !incoming_write(partial->fd, (struct blob){zeros, size}, offset, false, 0, error))
            return false;
        offset += size;
    }
    return true;
}

void partial_file_record(struct partial_file *partial, const struct ranges *have, uint64_t length)
{
    struct error error;
    partial->record.length = length;
    partial->record.sample = sample(partial->fd, have->items, have->count);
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
    if (partial->journal && have && have->count && fstat(partial->fd, &status) == 0 &&
        fdatasync(partial->fd) == 0)
        partial_file_record(partial, have, (uint64_t)status.st_size);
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
        unlink(partial->journal);
    end(partial);
}
