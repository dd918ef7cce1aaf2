#include "services/transfer/receiver/draft.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/os/disk.h"
#include "proto/digest.h"
#include "services/transfer/disk/journal.h"

/* Writing out as the file grows keeps its last sync short. A file this large also takes the space
 * for its journal first, in case it is the one that fills the disk. */
#define LARGE ((uint64_t)8 << 20)
#define SAMPLE ((size_t)64 << 10)

static void name_journal(struct draft *draft, const struct target *target,
                         const struct msg_frame_open *open)
{
    const char *path = arena_format(&draft->arena, "%s/%s", target->path, open->entry.path);
    struct home_path journal =
        journal_of(target->job->ctx->home, path, (size_t)(path_leaf(path) - path) - 1,
                   draft->incoming.temporary.name);
    draft->journal = arena_text(&draft->arena, journal.path);
    draft->record = (struct msg_journal_record){.path = path,
                                                .peer = target->job->request.peer,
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

static bool resume(struct draft *draft, struct ranges *have)
{
    struct msg_journal_record old;
    struct stat status;
    if (!journal_read(draft->journal, &old, &draft->arena) || old.size != draft->record.size ||
        !digest_equal(old.source, draft->record.source) ||
        strcmp(old.path, draft->record.path) != 0)
        return false;
    int fd = openat(draft->folder, draft->incoming.temporary.name,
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
    draft->fd = fd;
    draft->incoming.inode = status.st_ino;
    draft->journaled = draft->resumed = true;
    draft->record.serial = old.serial;
    draft->record.birth = old.birth;
    return true;
}

static bool begin(struct draft *draft, struct folder *folder, struct error *error)
{
    /* A journal must never outlive the file that it describes. */
    if (draft->journal && !file_remove(draft->journal, error))
        return false;
    draft->fd = incoming_create(&draft->incoming, folder, error);
    if (draft->fd < 0)
        return false;
    draft->record.birth = disk_birth(draft->fd);
    struct error ignored;
    if (draft->journal && draft->record.size >= LARGE)
        journal_write(draft->journal, &draft->record, false, &ignored);
    return true;
}

static void end(struct draft *draft)
{
    if (draft->fd >= 0)
        close(draft->fd);
    if (draft->folder >= 0)
        close(draft->folder);
    incoming_keep(&draft->incoming);
    arena_free(&draft->arena);
    *draft = (struct draft){.fd = -1, .folder = -1};
}

bool draft_open(struct draft *draft, struct target *target, struct folder *folder,
                const struct msg_frame_open *open, struct ranges *have, struct error *error)
{
    *draft = (struct draft){.fd = -1, .folder = -1, .sparse = open->entry.sparse};
    target_mark(target);
    if (!incoming_claim(&draft->incoming, folder, open->entry.path, &target->claimant, error))
        return false;
    if (open->source.low || open->source.high)
        name_journal(draft, target, open);
    draft->folder = fcntl(folder->fd, F_DUPFD_CLOEXEC, 0);
    bool ok = draft->folder >= 0
                  ? (draft->journal && resume(draft, have)) || begin(draft, folder, error)
                  : error_system(error, "cannot open the destination");
    if (!ok)
        end(draft);
    return ok;
}

bool draft_write(struct draft *draft, struct blob data, uint64_t offset, struct error *error)
{
    if (!incoming_write(draft->fd, data, offset, draft->sparse && !draft->resumed, error))
        return false;
    draft->unflushed += data.size;
    if (draft->unflushed >= LARGE) {
        disk_write_behind(draft->fd);
        draft->unflushed = 0;
    }
    return true;
}

bool draft_clear(struct draft *draft, uint64_t offset, uint64_t size, struct error *error)
{
    static const uint8_t zeros[65536];
    for (uint64_t stop = offset + size; draft->resumed && offset < stop;) {
        bool hole;
        uint64_t extent_end = disk_extent(draft->fd, offset, stop, &hole);
        size = hole || extent_end - offset < sizeof zeros ? extent_end - offset : sizeof zeros;
        if (!hole && !incoming_write(draft->fd, (struct blob){zeros, size}, offset, false, error))
            return false;
        offset += size;
    }
    return true;
}

void draft_record(struct draft *draft, const struct ranges *have, uint64_t length)
{
    struct error error;
    draft->record.length = length;
    draft->record.sample = sample(draft->fd, have->items, have->count);
    draft->record.have.items = have->items;
    draft->record.have.count = have->count;
    if (journal_write(draft->journal, &draft->record, true, &error))
        draft->journaled = true;
    else
        log_debug("%s", error.text);
    draft->record.have.count = 0;
}

void draft_keep(struct draft *draft, const struct ranges *have)
{
    struct stat status;
    if (draft->journal && have && have->count && fstat(draft->fd, &status) == 0 &&
        fdatasync(draft->fd) == 0)
        draft_record(draft, have, (uint64_t)status.st_size);
    if (draft->journaled)
        end(draft);
    else
        draft_drop(draft);
}

void draft_drop(struct draft *draft)
{
    incoming_discard_in(&draft->incoming, draft->folder);
    draft_forget(draft);
}

void draft_forget(struct draft *draft)
{
    if (draft->journal)
        unlink(draft->journal);
    end(draft);
}
