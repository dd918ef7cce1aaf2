#include "services/transfer/receiver/assembly.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/memory.h"
#include "lib/os/disk.h"
#include "proto/digest.h"
#include "services/transfer/receiver/examine.h"

/* Such a file leaves the page cache as it is synced, or it would push out all else. */
#define HUGE_FILE ((uint64_t)1 << 30)

void assembly_init(struct assembly *assembly)
{
    *assembly = (struct assembly){.lock = PTHREAD_MUTEX_INITIALIZER,
                                  .draft = {.fd = -1, .folder = -1},
                                  .basis.fd = -1,
                                  .verdict = VERDICT_FAILED};
}

static enum verdict refuse(struct workbench *bench, enum verdict verdict, const char *reason)
{
    error_set(&bench->error, FAULT_FAILED, "%s", reason);
    return verdict;
}

static void close_basis(struct assembly *assembly)
{
    if (assembly->basis.fd >= 0)
        close(assembly->basis.fd);
    assembly->basis.fd = -1;
}

static enum verdict settle(struct assembly *assembly, enum verdict verdict, const char *reason)
{
    if (assembly->draft.fd >= 0)
        draft_drop(&assembly->draft);
    close_basis(assembly);
    ranges_free(&assembly->have);
    free(assembly->reason);
    assembly->reason = reason ? memory_text(reason) : NULL;
    assembly->state = ASSEMBLY_SETTLED;
    assembly->verdict = verdict;
    return verdict;
}

static void put_aside(struct assembly *assembly, const struct target *target)
{
    if (assembly->draft.fd >= 0)
        draft_keep(&assembly->draft, target->lost ? NULL : &assembly->have);
    settle(assembly, VERDICT_FAILED, NULL);
}

void assembly_free(struct assembly *assembly, struct target *target)
{
    put_aside(assembly, target);
    free(assembly->path);
}

static enum verdict begin(struct assembly *assembly, struct workbench *bench,
                          const struct msg_frame_open *open)
{
    struct target *target = bench->target;
    struct stat status = {0};
    if (target->root < 0)
        return VERDICT_DONE;
    if (open->compare || assembly->replace) {
        assembly->basis.fd =
            folder_open_file(&bench->folder, assembly->path, &status, &bench->error);
        assembly->basis.size = assembly->basis.fd < 0 ? 0 : (uint64_t)status.st_size;
        assembly->basis.modified = status.st_mtim;
    }
    if (open->compare && assembly->basis.fd >= 0 && assembly->basis.size != assembly->size)
        return refuse(bench, VERDICT_CHANGED, "it changed while it was being compared");
    if (open->compare ||
        draft_open(&assembly->draft, target, &bench->folder, open, &assembly->have, &bench->error))
        return VERDICT_DONE;
    return incoming_verdict(&bench->error);
}

enum verdict assembly_open(struct assembly *assembly, struct workbench *bench,
                           const struct msg_frame_open *open, struct msg_frame_reply *reply)
{
    enum verdict verdict = VERDICT_DONE;
    pthread_mutex_lock(&assembly->lock);
    if (open->id < assembly->id || assembly->state == ASSEMBLY_COMMITTING) {
        verdict = refuse(bench, VERDICT_CHANGED, "its slot is in use");
    } else if (open->id == assembly->id && assembly->state == ASSEMBLY_SETTLED) {
        verdict =
            refuse(bench, assembly->verdict >= VERDICT_BUSY ? assembly->verdict : VERDICT_FAILED,
                   assembly->reason ? assembly->reason : "it was opened twice");
    } else if (open->id > assembly->id) {
        put_aside(assembly, bench->target);
        free(assembly->path);
        assembly->path = memory_text(open->entry.path);
        assembly->state = ASSEMBLY_OPEN;
        assembly->id = open->id;
        assembly->size = open->entry.size;
        assembly->replace = open->replace && bench->target->job->request.overwrite;
        assembly->compare = open->compare;
        assembly->digest = (struct digest){0};
        verdict = begin(assembly, bench, open);
        if (verdict != VERDICT_DONE)
            settle(assembly, verdict, bench->error.text);
    }
    reply->have.count = assembly->have.count < LIMIT_RANGES ? assembly->have.count : LIMIT_RANGES;
    bench->scratch.size = 0;
    buffer_add(&bench->scratch, assembly->have.items,
               reply->have.count * sizeof *reply->have.items);
    reply->have.items = (void *)bench->scratch.data;
    pthread_mutex_unlock(&assembly->lock);
    return verdict;
}

/* A pipe's length is known only at its end. */
static bool is_open_ended(const struct workbench *bench)
{
    return bench->target->job->request.pipe && !bench->spout;
}

static enum verdict place(struct assembly *assembly, struct workbench *bench,
                          const struct msg_frame_chunk *chunk, struct blob data)
{
    if (assembly->compare && chunk->kind == CHUNK_DATA)
        return refuse(bench, VERDICT_FAILED, "the peer sent data for a comparison");
    if (assembly->compare && chunk->kind == CHUNK_HOLE)
        return assembly->basis.fd >= 0 && basis_is_blank(&assembly->basis, chunk, &bench->scratch)
                   ? VERDICT_DONE
                   : VERDICT_WANT;
    if (chunk->kind == CHUNK_MATCH) {
        if (!basis_find(&assembly->basis, chunk, assembly->size, &bench->scratch))
            return VERDICT_WANT;
        data = (struct blob){bench->scratch.data, bench->scratch.size};
    }
    if (assembly->draft.fd < 0 ||
        (chunk->kind == CHUNK_HOLE
             ? draft_clear(&assembly->draft, chunk->offset, chunk->size, &bench->error)
             : draft_write(&assembly->draft, data, chunk->offset, &bench->error)))
        return VERDICT_DONE;
    return incoming_verdict(&bench->error);
}

static enum verdict add_chunk(struct assembly *assembly, struct workbench *bench,
                              const struct msg_frame_chunk *chunk, struct blob data)
{
    uint64_t stop = chunk->offset + chunk->size;
    if (assembly->id != chunk->id || assembly->state != ASSEMBLY_OPEN)
        return refuse(bench, VERDICT_CHANGED, "the file is not open at the destination");
    if (ranges_cover(&assembly->have, chunk->offset, stop))
        return VERDICT_DONE;
    if (stop > (is_open_ended(bench) ? INT64_MAX : assembly->size) ||
        ranges_overlap(&assembly->have, chunk->offset, stop) || assembly->have.count >= RANGES_MAX)
        return refuse(bench, VERDICT_FAILED, "the peer sent a chunk that does not fit the file");
    enum verdict verdict = place(assembly, bench, chunk, data);
    if (verdict != VERDICT_DONE)
        return verdict;
    ranges_add(&assembly->have, chunk->offset, stop);
    digest_add_chunk(&assembly->digest, chunk->offset, chunk->size, chunk->digest);
    assembly->advanced = true;
    if (bench->spout)
        spout_store(bench->spout, chunk->offset, data, ranges_prefix(&assembly->have));
    return VERDICT_DONE;
}

/* The write is under the lock too: the kernel lets one thread write to a file at a time, and the
 * others would spin there rather than sleep. */
enum verdict assembly_chunk(struct assembly *assembly, struct workbench *bench,
                            const struct msg_frame_chunk *chunk, struct blob data)
{
    pthread_mutex_lock(&assembly->lock);
    enum verdict verdict = add_chunk(assembly, bench, chunk, data);
    pthread_mutex_unlock(&assembly->lock);
    return verdict;
}

static enum verdict hand_over(struct assembly *assembly, struct workbench *bench,
                              const struct msg_entry *entry)
{
    struct draft *draft = &assembly->draft;
    const char *leaf;
    if (!incoming_set_length(draft->fd, entry->size, &bench->error) ||
        !incoming_stamp(draft->fd, entry, &bench->warning, &bench->error) ||
        folder_enter(&bench->folder, assembly->path, &leaf, &bench->error) < 0)
        return settle(assembly, incoming_verdict(&bench->error), bench->error.text);
    /* Resuming a draft writes nothing in its folder, which another job may have made read-only. */
    errno = EACCES;
    folder_unlock(&bench->folder);
    struct commit *commit =
        commit_new(&draft->incoming, assembly->path, assembly->id, bench->outbox, bench->warning);
    commit->replace = assembly->replace;
    commit->assembly = assembly;
    commit->grouped = target_groups(bench->target, &bench->folder);
    commit->fd = draft->fd;
    draft->fd = -1;
    TAILQ_INSERT_TAIL(&bench->commits, commit, link);
    assembly->state = ASSEMBLY_COMMITTING;
    return VERDICT_PENDING;
}

static enum verdict start_over(struct assembly *assembly, struct workbench *bench,
                               const char *reason)
{
    return settle(assembly, refuse(bench, VERDICT_CHANGED, reason), reason);
}

static enum verdict finish(struct assembly *assembly, struct workbench *bench,
                           const struct msg_frame_end *end)
{
    uint64_t size = end->entry.size;
    if ((size != assembly->size && !is_open_ended(bench)) ||
        ranges_prefix(&assembly->have) != size || ranges_total(&assembly->have) != size ||
        !digest_equal(assembly->digest, end->digest))
        return start_over(assembly, bench, "its chunks do not add up to its length and digest");
    if (assembly->draft.fd >= 0)
        return hand_over(assembly, bench, &end->entry);
    if (!assembly->compare)
        return settle(assembly, VERDICT_DONE, NULL);
    /* An empty file has no chunk that could have missed. */
    if (assembly->basis.fd < 0)
        return start_over(assembly, bench, "it could not be read to be compared");
    if (!basis_is_unchanged(&assembly->basis))
        return start_over(assembly, bench, "it changed while it was being compared");
    enum verdict verdict =
        examine_same(bench->target, &bench->folder, assembly->basis.fd, &end->entry, &bench->error);
    return settle(assembly, verdict, verdict == VERDICT_SAME ? NULL : bench->error.text);
}

enum verdict assembly_end(struct assembly *assembly, struct workbench *bench,
                          const struct msg_frame_end *end)
{
    enum verdict verdict = VERDICT_DONE;
    pthread_mutex_lock(&assembly->lock);
    if (assembly->id != end->id)
        verdict = refuse(bench, VERDICT_CHANGED, "the file is not open at the destination");
    else if (assembly->state == ASSEMBLY_COMMITTING)
        verdict = refuse(bench, VERDICT_BUSY, "it is being synced");
    else if (end->abandon && end->keep)
        put_aside(assembly, bench->target);
    else if (end->abandon)
        settle(assembly, VERDICT_FAILED, NULL);
    else if (assembly->state == ASSEMBLY_SETTLED)
        verdict = refuse(bench, assembly->verdict, assembly->reason ? assembly->reason : "");
    else
        verdict = finish(assembly, bench, end);
    pthread_mutex_unlock(&assembly->lock);
    return verdict;
}

void assembly_settle(struct assembly *assembly, const struct commit *commit)
{
    pthread_mutex_lock(&assembly->lock);
    /* If its folder was renamed, only the draft still knows where it is. */
    if (commit->verdict == VERDICT_DONE)
        draft_forget(&assembly->draft);
    else
        draft_drop(&assembly->draft);
    settle(assembly, commit->verdict, commit->reason);
    pthread_mutex_unlock(&assembly->lock);
}

/* The sync runs without the lock, so the file goes on growing; only what was there before it is
 * recorded. */
void assembly_checkpoint(struct assembly *assembly, struct target *target)
{
    struct ranges before = {0};
    struct stat status;
    int fd = -1;
    pthread_mutex_lock(&assembly->lock);
    uint64_t id = assembly->id;
    bool huge = assembly->size >= HUGE_FILE;
    if (assembly->draft.fd >= 0 && assembly->draft.journal && assembly->advanced &&
        fstat(assembly->draft.fd, &status) == 0) {
        fd = fcntl(assembly->draft.fd, F_DUPFD_CLOEXEC, 0);
        for (size_t i = 0; i < assembly->have.count; i++)
            ranges_add(&before, assembly->have.items[i].start, assembly->have.items[i].end);
        assembly->advanced = false;
    }
    pthread_mutex_unlock(&assembly->lock);
    if (fd >= 0 && target_sync(target, fd)) {
        pthread_mutex_lock(&assembly->lock);
        if (assembly->id == id && assembly->draft.fd >= 0)
            draft_record(&assembly->draft, &before, (uint64_t)status.st_size);
        pthread_mutex_unlock(&assembly->lock);
        if (huge)
            disk_forget(fd, ranges_prefix(&before));
    }
    if (fd >= 0)
        close(fd);
    ranges_free(&before);
}
