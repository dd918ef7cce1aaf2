#include "services/transfer/receiver/large_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/memory.h"
#include "lib/os/disk.h"
#include "lib/os/fd.h"
#include "lib/os/stat.h"
#include "proto/digest.h"
#include "services/transfer/receiver/mac_attributes.h"
#include "services/transfer/receiver/offer.h"

/* Such a file leaves the page cache as it is synced, or it would push out all else. */
#define HUGE_FILE ((uint64_t)1 << 30)

void large_file_init(struct large_file *file)
{
    *file = (struct large_file){.lock = PTHREAD_MUTEX_INITIALIZER,
                                .partial = {.fd = -1, .folder = -1},
                                .basis.fd = -1,
                                .verdict = VERDICT_FAILED};
}

static void close_basis(struct large_file *file)
{
    if (file->basis.fd >= 0)
        close(file->basis.fd);
    file->basis.fd = -1;
}

static enum verdict settle(struct large_file *file, enum verdict verdict, enum cause cause,
                           const char *reason)
{
    if (file->partial.fd >= 0)
        partial_file_drop(&file->partial);
    close_basis(file);
    ranges_free(&file->have);
    free(file->reason);
    file->reason = reason ? memory_text(reason) : NULL;
    file->state = LARGE_FILE_SETTLED;
    file->verdict = verdict;
    file->cause = cause;
    return verdict;
}

/* Settles it with the failure that `state` has. */
static enum verdict fail(struct large_file *file, struct recv_state *state, enum verdict verdict)
{
    return settle(file, verdict, state->error.cause, state->error.text);
}

static enum verdict refuse_changed(struct recv_state *state, const char *reason)
{
    return recv_state_refuse(state, VERDICT_CHANGED, CAUSE_CHANGED, reason);
}

static enum verdict refuse_peer(struct recv_state *state, const char *reason)
{
    return recv_state_refuse(state, VERDICT_FAILED, CAUSE_PROTOCOL, reason);
}

static void keep_partial(struct large_file *file, const struct destination *dest)
{
    if (file->partial.fd >= 0)
        partial_file_keep(&file->partial, dest->lost ? NULL : &file->have);
    settle(file, VERDICT_FAILED, CAUSE_OTHER, NULL);
}

void large_file_free(struct large_file *file, struct destination *dest)
{
    keep_partial(file, dest);
    free(file->path);
}

static enum verdict begin(struct large_file *file, struct recv_state *state,
                          const struct msg_frame_open *open)
{
    struct destination *dest = state->dest;
    struct stat status = {0};
    if (dest->root < 0)
        return VERDICT_DONE;
    if (open->compare || file->replace) {
        file->basis.fd = folder_open_file(&state->folder, file->path, &status, &state->error);
        if (file->basis.fd >= 0 &&
            !destination_may_reveal(dest, &state->folder, file->path, file->basis.fd, ""))
            close_basis(file);
        file->basis.size = file->basis.fd < 0 ? 0 : (uint64_t)status.st_size;
        file->basis.modified = stat_modified(&status);
    }
    if (open->compare && file->basis.fd >= 0 && file->basis.size != file->size)
        return refuse_changed(state, "it changed while it was being compared");
    if (open->compare ||
        partial_file_open(&file->partial, dest, &state->folder, open, &file->have, &state->error))
        return VERDICT_DONE;
    return incoming_verdict(&state->error);
}

enum verdict large_file_open(struct large_file *file, struct recv_state *state,
                             const struct msg_frame_open *open, struct msg_frame_reply *reply)
{
    enum verdict verdict = VERDICT_DONE;
    pthread_mutex_lock(&file->lock);
    if (open->id < file->id || file->state == LARGE_FILE_COMMITTING) {
        verdict = refuse_changed(state, "its slot is in use");
    } else if (open->id == file->id && file->state == LARGE_FILE_SETTLED) {
        verdict =
            recv_state_refuse(state, file->verdict >= VERDICT_BUSY ? file->verdict : VERDICT_FAILED,
                              file->cause, file->reason ? file->reason : "it was opened twice");
    } else if (open->id > file->id) {
        keep_partial(file, state->dest);
        free(file->path);
        file->path = memory_text(open->entry.path);
        file->state = LARGE_FILE_OPEN;
        file->id = open->id;
        file->size = open->entry.size;
        file->replace = open->replace && state->dest->job->request.overwrite;
        file->compare = open->compare;
        file->digest = (struct digest){0};
        verdict = begin(file, state, open);
        if (verdict != VERDICT_DONE)
            fail(file, state, verdict);
    }
    reply->match = file->partial.recheck;
    reply->in_order = file->partial.in_order;
    reply->have.count = file->have.count < LIMIT_RANGES ? file->have.count : LIMIT_RANGES;
    state->scratch.size = 0;
    buffer_add(&state->scratch, file->have.items, reply->have.count * sizeof *reply->have.items);
    reply->have.items = (void *)state->scratch.data;
    pthread_mutex_unlock(&file->lock);
    return verdict;
}

/* A pipe's length is known only at its end. */
static bool is_open_ended(const struct recv_state *state)
{
    return state->dest->job->request.pipe && !state->writer;
}

static enum verdict place(struct large_file *file, struct recv_state *state,
                          const struct msg_frame_chunk *chunk, struct blob data)
{
    if (file->compare && chunk->kind == CHUNK_DATA)
        return refuse_peer(state, "the peer sent data for a comparison");
    if (file->compare && chunk->kind == CHUNK_HOLE)
        return basis_has(&file->basis, chunk, &state->scratch) ? VERDICT_DONE : VERDICT_WANT;
    struct basis own = {.fd = file->partial.recheck ? file->partial.fd : -1, .size = file->size};
    if (chunk->kind != CHUNK_DATA)
        data.size = 0;
    if (chunk->kind == CHUNK_MATCH && !basis_has(&own, chunk, &state->scratch)) {
        if (!basis_find(&file->basis, chunk, file->size, &state->scratch))
            return VERDICT_WANT;
        data = (struct blob){state->scratch.data, state->scratch.size};
    }
    if (file->partial.fd < 0 || partial_file_add(&file->partial, chunk, data, &state->error))
        return VERDICT_DONE;
    return incoming_verdict(&state->error);
}

static enum verdict add_chunk(struct large_file *file, struct recv_state *state,
                              const struct msg_frame_chunk *chunk, struct blob data)
{
    uint64_t stop = chunk->offset + chunk->size;
    if (file->id != chunk->id || file->state != LARGE_FILE_OPEN)
        return refuse_changed(state, "the file is not open at the destination");
    if (ranges_cover(&file->have, chunk->offset, stop))
        return VERDICT_DONE;
    if (stop > (is_open_ended(state) ? INT64_MAX : file->size) ||
        ranges_overlap(&file->have, chunk->offset, stop) || file->have.count >= RANGES_MAX)
        return refuse_peer(state, "the peer sent a chunk that does not fit the file");
    enum verdict verdict = place(file, state, chunk, data);
    if (verdict != VERDICT_DONE)
        return verdict;
    ranges_add(&file->have, chunk->offset, stop);
    digest_add_chunk(&file->digest, chunk->offset, chunk->size, chunk->digest);
    file->advanced = true;
    if (state->writer)
        pipe_writer_store(state->writer, chunk->offset, data, ranges_prefix(&file->have));
    return VERDICT_DONE;
}

/* The write is under the lock too: the kernel lets one thread write to a file at a time, and the
 * others would spin there rather than sleep. */
enum verdict large_file_chunk(struct large_file *file, struct recv_state *state,
                              const struct msg_frame_chunk *chunk, struct blob data)
{
    pthread_mutex_lock(&file->lock);
    enum verdict verdict = add_chunk(file, state, chunk, data);
    pthread_mutex_unlock(&file->lock);
    return verdict;
}

static enum verdict hand_over(struct large_file *file, struct recv_state *state,
                              const struct msg_entry *entry)
{
    struct partial_file *partial = &file->partial;
    const char *leaf;
    if (state->dest->keeps_sidecars && strcmp(entry->path, file->path) != 0)
        return fail(file, state, refuse_peer(state, "the peer ended it under another name"));
    if (!incoming_set_length(partial->fd, entry->size, &state->error) ||
        !mac_attributes_set(state, partial->fd, entry) ||
        folder_enter(&state->folder, file->path, &leaf, &state->error) < 0) {
        enum verdict verdict = incoming_verdict(&state->error);
        return fail(file, state, verdict == VERDICT_BUSY ? VERDICT_CHANGED : verdict);
    }
    /* Resuming a file writes nothing in its folder, which another job may have made read-only. */
    errno = EACCES;
    folder_unlock(&state->folder);
    struct commit *commit =
        commit_new(&partial->incoming, file->path, file->id, state->replies, state->warning);
    commit->replace = file->replace;
    commit->file = file;
    commit->batch_sync = destination_syncs_in_batch(state->dest, &state->folder);
    commit->fd = partial->fd;
    partial->fd = -1;
    recv_state_commit(state, commit);
    file->state = LARGE_FILE_COMMITTING;
    return VERDICT_PENDING;
}

static enum verdict start_over(struct large_file *file, struct recv_state *state,
                               const char *reason)
{
    return fail(file, state, refuse_changed(state, reason));
}

static enum verdict check_and_hand_over(struct large_file *file, struct recv_state *state,
                                        const struct msg_entry *entry)
{
    switch (partial_file_health(&file->partial, &file->have)) {
    case PARTIAL_FILE_CHECKING:
        return recv_state_refuse(state, VERDICT_BUSY, CAUSE_LOCKED,
                                 "checking the part of it that an earlier run left");
    case PARTIAL_FILE_DAMAGED:
        log_warn("%s: its partial file was damaged or changed, so it is checked and mended",
                 file->path);
        if (file->have.count)
            partial_file_keep(&file->partial, state->dest->lost ? NULL : &file->have);
        return fail(file, state,
                    recv_state_refuse(state, VERDICT_CHANGED, CAUSE_CORRUPT,
                                      "its partial file keeps being damaged at the destination"));
    default:
        return hand_over(file, state, entry);
    }
}

static enum verdict finish(struct large_file *file, struct recv_state *state,
                           const struct msg_frame_end *end)
{
    uint64_t size = end->entry.size;
    if ((size != file->size && !is_open_ended(state)) || ranges_prefix(&file->have) != size ||
        ranges_total(&file->have) != size || !digest_equal(file->digest, end->digest))
        return start_over(file, state, "its chunks do not add up to its length and digest");
    if (file->partial.fd >= 0)
        return check_and_hand_over(file, state, &end->entry);
    if (!file->compare)
        return settle(file, VERDICT_DONE, CAUSE_OTHER, NULL);
    /* An empty file has no chunk that could have missed. */
    if (file->basis.fd < 0)
        return start_over(file, state, "it could not be read to be compared");
    if (!basis_is_unchanged(&file->basis))
        return start_over(file, state, "it changed while it was being compared");
    enum verdict verdict = offer_accept_same(state, file->basis.fd, &end->entry);
    if (verdict == VERDICT_SAME)
        return settle(file, verdict, CAUSE_OTHER, NULL);
    return fail(file, state, verdict == VERDICT_BUSY ? VERDICT_CHANGED : verdict);
}

enum verdict large_file_end(struct large_file *file, struct recv_state *state,
                            const struct msg_frame_end *end)
{
    enum verdict verdict = VERDICT_DONE;
    pthread_mutex_lock(&file->lock);
    if (file->id != end->id)
        verdict = refuse_changed(state, "the file is not open at the destination");
    else if (file->state == LARGE_FILE_COMMITTING)
        verdict = recv_state_refuse(state, VERDICT_BUSY, CAUSE_LOCKED, "it is being synced");
    else if (end->abandon && end->keep)
        keep_partial(file, state->dest);
    else if (end->abandon)
        settle(file, VERDICT_FAILED, CAUSE_OTHER, NULL);
    else if (file->state == LARGE_FILE_SETTLED)
        verdict =
            recv_state_refuse(state, file->verdict, file->cause, file->reason ? file->reason : "");
    else
        verdict = finish(file, state, end);
    pthread_mutex_unlock(&file->lock);
    return verdict;
}

void large_file_settle(struct large_file *file, const struct commit *commit)
{
    pthread_mutex_lock(&file->lock);
    /* If its folder was renamed, only the partial file still knows where it is. */
    if (commit->verdict == VERDICT_DONE)
        partial_file_forget(&file->partial);
    else
        partial_file_drop(&file->partial);
    settle(file, commit->verdict, commit->cause, commit->reason);
    pthread_mutex_unlock(&file->lock);
}

/* The sync runs without the lock, so the file goes on growing; only what was there before it is
 * recorded. */
void large_file_checkpoint(struct large_file *file, struct destination *dest)
{
    struct ranges before = {0};
    struct stat status;
    int fd = -1, log = -1;
    pthread_mutex_lock(&file->lock);
    uint64_t id = file->id;
    bool huge = file->size >= HUGE_FILE;
    if (file->partial.fd >= 0 && file->partial.journal && file->advanced &&
        fstat(file->partial.fd, &status) == 0 && (log = chunk_log_flush(&file->partial.log)) >= 0) {
        fd = fcntl(file->partial.fd, F_DUPFD_CLOEXEC, 0);
        for (size_t i = 0; i < file->have.count; i++)
            ranges_add(&before, file->have.items[i].start, file->have.items[i].end);
        file->advanced = false;
    }
    pthread_mutex_unlock(&file->lock);
    if (fd >= 0 && destination_sync(dest, fd) && fd_sync_data(log)) {
        pthread_mutex_lock(&file->lock);
        if (file->id == id && file->partial.fd >= 0)
            partial_file_record(&file->partial, &before, (uint64_t)status.st_size);
        pthread_mutex_unlock(&file->lock);
        if (huge)
            disk_drop_cache(fd, ranges_prefix(&before));
    }
    if (fd >= 0)
        close(fd);
    if (log >= 0)
        close(log);
    ranges_free(&before);
}
