#include "services/transfer/receiver/large_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/memory.h"
#include "lib/os/disk.h"
#include "lib/os/fd.h"
#include "lib/os/stat.h"
#include "lib/os/storage.h"
#include "proto/digest.h"
#include "services/transfer/disk/read_ahead.h"
#include "services/transfer/receiver/mac_attributes.h"
#include "services/transfer/receiver/offer.h"

/* The cache keeps a page that reaches past either end of a range, and a page may be this large. */
#define PAGE_MAX ((uint64_t)2 << 20)

void large_file_init(struct large_file *file)
{
    *file = (struct large_file){.lock = PTHREAD_MUTEX_INITIALIZER,
                                .partial = {.fd = -1, .folder = -1},
                                .basis.fd = -1,
                                .committed = -1,
                                .verdict = VERDICT_FAILED};
}

static void close_basis(struct large_file *file)
{
    if (file->old)
        old_file_release(file->old);
    else if (file->basis.fd >= 0)
        close(file->basis.fd);
    file->old = NULL;
    file->basis = (struct basis){.fd = -1};
}

/* What such a job writes leaves the page cache as it is synced, or it would push out all else. */
static bool is_huge(const struct large_file *file, const struct destination *dest)
{
    return file->size >= READ_AHEAD_HUGE_JOB || job_bytes_found(dest->job) >= READ_AHEAD_HUGE_JOB;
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
    if (file->basis.size)
        file->old = old_file_new(
            &file->basis, (struct old_file_use){file->size, open->compare, is_huge(file, dest)});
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
        file->forgotten = 0;
        verdict = begin(file, state, open);
        if (verdict != VERDICT_DONE)
            fail(file, state, verdict);
    }
    reply->match = file->partial.recheck;
    reply->deltas = file->old != NULL;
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

static bool was_resumed_with(struct large_file *file, struct recv_state *state,
                             const struct msg_frame_chunk *chunk)
{
    struct basis own = {.fd = file->partial.recheck ? file->partial.fd : -1, .size = file->size};
    return basis_has(&own, chunk, &state->scratch);
}

static enum verdict place(struct large_file *file, struct recv_state *state,
                          const struct msg_frame_chunk *chunk, struct blob data)
{
    if (file->compare && chunk->kind == CHUNK_DATA)
        return refuse_peer(state, "the peer sent data for a comparison");
    if (file->compare && chunk->kind == CHUNK_HOLE)
        return basis_has(&file->basis, chunk, &state->scratch) ? VERDICT_DONE : VERDICT_WANT;
    if (chunk->kind != CHUNK_DATA)
        data.size = 0;
    if (chunk->kind == CHUNK_MATCH && !was_resumed_with(file, state, chunk)) {
        if (!basis_find(&file->basis, chunk, file->size, &state->scratch))
            return VERDICT_WANT;
        data = (struct blob){state->scratch.data, state->scratch.size};
    }
    if (file->partial.fd < 0 || partial_file_add(&file->partial, chunk, data, &state->error))
        return VERDICT_DONE;
    return incoming_verdict(&state->error);
}

/* VERDICT_WANT if the chunk fits the file, and is not there yet. */
static enum verdict admit(struct large_file *file, struct recv_state *state,
                          const struct msg_frame_chunk *chunk)
{
    uint64_t stop = chunk->offset + chunk->size;
    if (file->id != chunk->id || file->state != LARGE_FILE_OPEN)
        return refuse_changed(state, "the file is not open at the destination");
    if (ranges_cover(&file->have, chunk->offset, stop))
        return VERDICT_DONE;
    if (stop > (is_open_ended(state) ? INT64_MAX : file->size) ||
        ranges_overlap(&file->have, chunk->offset, stop) || file->have.count >= RANGES_MAX)
        return refuse_peer(state, "the peer sent a chunk that does not fit the file");
    return VERDICT_WANT;
}

static enum verdict count_chunk(struct large_file *file, const struct msg_frame_chunk *chunk)
{
    ranges_add(&file->have, chunk->offset, chunk->offset + chunk->size);
    digest_add_chunk(&file->digest, chunk->offset, chunk->size, chunk->digest);
    file->advanced = true;
    if (file->old)
        old_file_drop_recipe(file->old, chunk->offset);
    return VERDICT_DONE;
}

static enum verdict add_chunk(struct large_file *file, struct recv_state *state,
                              const struct msg_frame_chunk *chunk, struct blob data)
{
    enum verdict verdict = admit(file, state, chunk);
    if (verdict != VERDICT_WANT || (verdict = place(file, state, chunk, data)) != VERDICT_DONE)
        return verdict;
    count_chunk(file, chunk);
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

/* `data` is empty for a chunk that the partial file has already. */
static enum verdict add_found(struct large_file *file, struct recv_state *state,
                              const struct msg_frame_chunk *chunk, struct blob data,
                              struct old_file_answer found)
{
    struct partial_file *partial = &file->partial;
    bool ok = partial->fd < 0 ||
              (found.in_one_run ? partial_file_add_old(partial, chunk, data, file->old,
                                                       found.old_offset, &state->error)
                                : partial_file_add(partial, chunk, data, &state->error));
    return ok ? count_chunk(file, chunk) : incoming_verdict(&state->error);
}

/* The search runs without the lock, so the chunk is admitted again after it. */
static enum verdict search_old(struct large_file *file, struct recv_state *state,
                               const struct msg_frame_chunk *chunk, struct blob data,
                               struct msg_frame_reply *reply)
{
    struct old_file *old = old_file_hold(file->old);
    pthread_mutex_unlock(&file->lock);
    int64_t began = clock_ns();
    struct old_file_answer found = old_file_search(old, chunk, data, &state->scratch);
    reply->search_us = (uint32_t)((clock_ns() - began) / 1000);
    old_file_release(old);
    pthread_mutex_lock(&file->lock);
    enum verdict verdict = admit(file, state, chunk);
    if (found.whole && verdict == VERDICT_WANT)
        return add_found(file, state, chunk, (struct blob){state->scratch.data, chunk->size},
                         found);
    reply->have.items = (void *)state->scratch.data;
    reply->have.count = found.whole ? 0 : state->scratch.size / sizeof *reply->have.items;
    return verdict;
}

enum verdict large_file_delta(struct large_file *file, struct recv_state *state,
                              const struct msg_frame_chunk *chunk, struct blob data,
                              struct msg_frame_reply *reply)
{
    pthread_mutex_lock(&file->lock);
    enum verdict verdict = admit(file, state, chunk);
    if (verdict == VERDICT_WANT && chunk->kind == CHUNK_FIND &&
        was_resumed_with(file, state, chunk))
        verdict = add_found(file, state, chunk, (struct blob){0}, (struct old_file_answer){0});
    else if (verdict == VERDICT_WANT && file->old)
        verdict = search_old(file, state, chunk, data, reply);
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
    /* Elsewhere, the last close of a file may move its time. */
    if (destination_is_native(state->dest, &state->folder) && is_huge(file, state->dest))
        file->committed = fcntl(partial->fd, F_DUPFD_CLOEXEC, 0);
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
    if (file->committed >= 0) {
        storage_forget(file->committed, 0, file->size);
        close(file->committed);
        file->committed = -1;
    }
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
    uint64_t forgotten = file->forgotten, prefix = ranges_prefix(&file->have);
    bool huge = file->advanced && is_huge(file, dest);
    if (file->partial.fd >= 0 && file->partial.journal && file->advanced &&
        fstat(file->partial.fd, &status) == 0 && (log = chunk_log_flush(&file->partial.log)) >= 0) {
        fd = fcntl(file->partial.fd, F_DUPFD_CLOEXEC, 0);
        for (size_t i = 0; i < file->have.count; i++)
            ranges_add(&before, file->have.items[i].start, file->have.items[i].end);
        file->advanced = false;
        file->forgotten = huge ? prefix - prefix % PAGE_MAX : forgotten;
    }
    pthread_mutex_unlock(&file->lock);
    if (fd >= 0 && destination_sync(dest, fd) && fd_sync_data(log)) {
        pthread_mutex_lock(&file->lock);
        if (file->id == id && file->partial.fd >= 0)
            partial_file_record(&file->partial, &before, (uint64_t)status.st_size);
        pthread_mutex_unlock(&file->lock);
        if (huge)
            storage_forget(fd, forgotten, prefix - forgotten);
    }
    if (fd >= 0)
        close(fd);
    if (log >= 0)
        close(log);
    ranges_free(&before);
}
