#include "services/transfer/sender/sender.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "lib/base/memory.h"
#include "lib/os/fd.h"
#include "lib/os/thread.h"
#include "lib/os/wakeup.h"
#include "proto/features.h"
#include "services/transfer/disk/share.h"
#include "services/transfer/disk/version_name.h"
#include "services/transfer/job/job_events.h"
#include "services/transfer/sender/answers.h"
#include "services/transfer/sender/reader.h"

#define PIPE_POLL_MS 50
#define CHUNK_MIN 4096

void sender_wake_stream(struct sender *sender)
{
    struct sender_stream *member;
    LIST_FOREACH (member, &sender->streams, link) {
        if (member->idle) {
            member->idle = false;
            wakeup_signal(member->stream->wakeup);
            return;
        }
    }
}

void sender_wake(struct sender *sender)
{
    sender_wake_stream(sender);
    if (sender->scheduler.fatal.fault)
        job_wake(sender->job);
}

/* Adds the items, and waits while the scheduler is full. False when the sender is stopping. */
static bool deliver(void *context, struct items *items)
{
    struct sender *sender = context;
    pthread_mutex_lock(&sender->lock);
    for (struct item *item; (item = TAILQ_FIRST(items));) {
        TAILQ_REMOVE(items, item, link);
        scheduler_add(&sender->scheduler, item);
    }
    sender_wake(sender);
    while (scheduler_is_full(&sender->scheduler) && !sender->stopping)
        pthread_cond_wait(&sender->room, &sender->lock);
    bool go_on = !sender->stopping;
    pthread_mutex_unlock(&sender->lock);
    return go_on;
}

static void deliver_one(struct sender *sender, struct item *item)
{
    struct items items = TAILQ_HEAD_INITIALIZER(items);
    TAILQ_INSERT_TAIL(&items, item, link);
    deliver(sender, &items);
}

static struct item *memory_item(struct sender *sender, const char *name)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    struct item *item = item_new(ENTRY_FILE, name, "", NULL);
    item->entry.mode = sender->job->request.mode ? sender->job->request.mode : 0600;
    item->entry.mtime = now.tv_sec;
    item->entry.mtime_ns = (uint64_t)now.tv_nsec;
    item->memory = sender->memory = memory_zeroed(LIMIT_PIPE_WINDOW);
    return item;
}

/* Reports how much has been read, then waits until the window has room. Returns how much may be
 * read next, or 0 if the pipe is no longer wanted. Nothing is read until the receiver is ready, so
 * a job that is refused leaves the pipe untouched. */
static size_t await_room(struct sender *sender, uint64_t size)
{
    uint64_t room = 0;
    pthread_mutex_lock(&sender->lock);
    if (sender->pipe && size > sender->pipe->entry.size) {
        answers_grow_pipe(&sender->scheduler, sender->pipe, size, false);
        sender_wake(sender);
    }
    while (sender->pipe && !sender->stopping) {
        if (sender->pipe->step == STEP_CHUNK)
            room = ranges_prefix(&sender->pipe->file->have) + LIMIT_PIPE_WINDOW - size;
        if (room)
            break;
        pthread_cond_wait(&sender->room, &sender->lock);
    }
    pthread_mutex_unlock(&sender->lock);
    uint64_t to_wrap = LIMIT_PIPE_WINDOW - size % LIMIT_PIPE_WINDOW;
    room = room < to_wrap ? room : to_wrap;
    return room < LIMIT_CHUNK ? room : LIMIT_CHUNK;
}

static void end_pipe(struct sender *sender, uint64_t size, const struct error *error)
{
    pthread_mutex_lock(&sender->lock);
    if (error)
        sender->scheduler.fatal = *error;
    else if (sender->pipe)
        answers_grow_pipe(&sender->scheduler, sender->pipe, size, true);
    sender_wake(sender);
    pthread_mutex_unlock(&sender->lock);
}

static void produce_pipe(struct sender *sender)
{
    struct job *job = sender->job;
    struct item *item = memory_item(sender, job->request.name);
    item->growing = true;
    pthread_mutex_lock(&sender->lock);
    sender->pipe = item;
    pthread_mutex_unlock(&sender->lock);
    deliver_one(sender, item);
    disk_widen_pipe(job->pipe);
    uint64_t size = 0;
    for (size_t room; (room = await_room(sender, size));) {
        if (!fd_await(job->pipe, false, PIPE_POLL_MS))
            continue;
        uint8_t *place = sender->memory + size % LIMIT_PIPE_WINDOW;
        job->pipe_used = true;
        ssize_t got = read(job->pipe, place, room);
        struct error error;
        if (got > 0) {
            size += (uint64_t)got;
            manifest_feed_pipe(job->manifest, place, (size_t)got);
        } else if (!got) {
            /* Ctrl-C ends the pipe's writer too, and that must not pass for the end of the data. */
            if (job_events_confirm_command(job))
                end_pipe(sender, size, NULL);
            return;
        } else if (errno != EAGAIN && errno != EINTR) {
            error_system(&error, "cannot read standard input");
            end_pipe(sender, size, &error);
            return;
        }
    }
}

static void produce_shares(struct sender *sender)
{
    const struct job *job = sender->job;
    struct arena arena = {0};
    size_t count;
    const struct share_status *shares = share_survey(
        &(struct share_query){job->ctx->home, job->config, job->request.peer, &arena}, &count);
    for (const struct share_status *share = shares; share < shares + count; share++) {
        struct msg_job_note note = {.kind = job_note_kind_name(NOTE_ENTRY),
                                    .path = share->name,
                                    .type = job_note_type_name(NOTE_FOLDER),
                                    .mode = share->share->writable ? 0755 : 0555,
                                    .mtime = share->mtime};
        deliver_one(sender, item_new_note(&note));
        note = (struct msg_job_note){.kind = job_note_kind_name(NOTE_WARNING),
                                     .path = share->name,
                                     .reason = share->problem};
        if (share->problem)
            deliver_one(sender, item_new_note(&note));
    }
    arena_free(&arena);
}

/* The sender's own thread. Returns when there are no more items, or the sender is stopping. */
static void *producer_run(void *argument)
{
    struct sender *sender = argument;
    const struct job *job = sender->job;
    filter_init(&sender->walk.filter);
    if (job->source.kind == ENDPOINT_LISTING && !sender->walk.filter.root_count) {
        produce_shares(sender);
    } else if (job->source.kind == ENDPOINT_LISTING) {
        walk_list(&sender->walk);
    } else if (job->source.kind == ENDPOINT_BENCH) {
        struct item *item = memory_item(sender, "bench");
        item->entry.size = job->request.size;
        deliver_one(sender, item);
    } else if (job->source.kind == ENDPOINT_PIPE) {
        produce_pipe(sender);
    } else {
        tree_job_run(sender->job, &sender->question, &sender->terms);
    }
    filter_free(&sender->walk.filter);
    pthread_mutex_lock(&sender->lock);
    if (!sender->stopping)
        scheduler_seal(&sender->scheduler);
    sender_wake(sender);
    pthread_mutex_unlock(&sender->lock);
    return NULL;
}

static uint64_t chunk_size(uint64_t limit)
{
    uint64_t size = LIMIT_CHUNK;
    while (limit && size > CHUNK_MIN && size > limit / SENDER_CHUNKS_A_SECOND)
        size /= 2;
    return size;
}

static void on_arrived(void *context, const struct item *item)
{
    const struct sender *sender = context;
    char path[LIMIT_PATH + 1];
    if (sender->job->manifest && !item->memory &&
        version_name(item->entry.path, item->entry.version, path))
        manifest_add_sent(sender->job->manifest, path, item->hash);
}

/* The command of a `get` is at the other end, and hears only notes. */
static void on_waiting(void *context, const struct item *item, const char *reason)
{
    struct sender *sender = context;
    char text[ERROR_TEXT_MAX];
    if (item)
        snprintf(text, sizeof text, "%.300s: %.700s", item->entry.path, reason);
    job_set_blocked(sender->job, item ? text : NULL);
    if (item && sender->job->accepted) {
        snprintf(text, sizeof text, "waiting: %.700s", reason);
        scheduler_warn(&sender->scheduler, item, text);
    }
}

static struct digest await_destination(void *context)
{
    struct sender *sender = context;
    pthread_mutex_lock(&sender->lock);
    while (!sender->agreed && !sender->stopping)
        pthread_cond_wait(&sender->room, &sender->lock);
    struct digest identity = sender->destination;
    pthread_mutex_unlock(&sender->lock);
    return identity;
}

static bool await_has_mac(void *context)
{
    struct sender *sender = context;
    await_destination(sender);
    return sender->has_mac;
}

void sender_agree(struct sender *sender, const struct msg_terms *theirs)
{
    struct scheduler *scheduler = &sender->scheduler;
    pthread_mutex_lock(&sender->lock);
    if (!sender->agreed)
        sender->terms = (struct survey_terms){
            features_of(theirs) & FEATURE_SURVEY && !theirs->empty, theirs->mac};
    sender->agreed = true;
    sender->destination = theirs->folder;
    sender->has_mac = theirs->mac || disk_is_mac();
    scheduler->options.has_sidecars = !theirs->mac && disk_is_mac();
    scheduler->options.plans_folders = features_of(theirs) & FEATURE_FOLDER_OFFERS;
    /* A receiver warns once of what it cannot apply, and would do so though it wrote nothing. */
    const struct msg_copy_options *options = &sender->job->request.options;
    scheduler->options.takes_alone =
        theirs->direct && theirs->alone && !options->owners && !options->acls;
    scheduler->chunks.direct = theirs->direct;
    scheduler->chunks.deltas = features_of(theirs) & FEATURE_DELTAS;
    if (theirs->slots && theirs->slots < scheduler->chunks.open_max)
        scheduler->chunks.open_max = theirs->slots;
    pthread_cond_broadcast(&sender->room);
    pthread_mutex_unlock(&sender->lock);
}

struct sender *sender_new(struct job *job, const struct source_root *roots, size_t count,
                          struct error *error)
{
    const struct msg_job_request *request = &job->request;
    struct sender *sender = memory_zeroed(sizeof *sender);
    sender->job = job;
    sender->walk =
        (struct walk){.filter = {.roots = roots,
                                 .root_count = count,
                                 .request = request,
                                 .destination = await_destination,
                                 .has_mac = await_has_mac,
                                 .context = sender},
                      .lists_all = job->action == ACTION_LS && request->options.recursive,
                      .deliver = deliver,
                      .context = sender};
    pthread_mutex_init(&sender->lock, NULL);
    thread_cond_init(&sender->room);
    question_init(&sender->question, &sender->lock, &sender->scheduler, &sender->walk);
    read_turn_init(&sender->turn);
    scheduler_init(&sender->scheduler,
                   &(struct scheduler_options){
                       .overwrite = request->overwrite,
                       .keep_both = request->options.keep_both,
                       .dry_run = request->dry_run,
                       .verbose = request->options.verbose,
                       .by_content = job->manifest != NULL,
                       .open_max = context_open_files_max(),
                       .to_pipe = request->pipe && job->source.kind != ENDPOINT_PIPE,
                       .chunk_size = chunk_size(request->limit),
                       .patience_ms = job_retry_ms(job) + 5000,
                       .extent = reader_extent,
                       .close = close,
                       .arrived = on_arrived,
                       .waiting = on_waiting,
                       .context = sender,
                       .peer = job->accepted || !*request->peer ? NULL : request->peer});
    if (thread_start(&sender->producer, "producer", producer_run, sender, error))
        return sender;
    free(sender);
    return NULL;
}

void sender_free(struct sender *sender)
{
    pthread_mutex_lock(&sender->lock);
    sender->stopping = true;
    question_close(&sender->question);
    pthread_cond_broadcast(&sender->room);
    pthread_mutex_unlock(&sender->lock);
    pthread_join(sender->producer, NULL);
    if (sender->scheduler.waiter)
        job_set_blocked(sender->job, NULL);
    scheduler_free(&sender->scheduler);
    question_free(&sender->question);
    arena_free(&sender->walk.link_groups);
    free(sender->memory);
    free(sender);
}

bool sender_poll(struct sender *sender, struct msg_tally *tally, struct error *error)
{
    pthread_mutex_lock(&sender->lock);
    *tally = sender->scheduler.tally;
    bool over = sender->scheduler.finished || sender->scheduler.fatal.fault;
    if (over)
        *error = sender->scheduler.fatal;
    pthread_mutex_unlock(&sender->lock);
    return over;
}

void sender_tally(struct sender *sender, struct msg_tally *tally)
{
    pthread_mutex_lock(&sender->lock);
    *tally = sender->scheduler.tally;
    pthread_mutex_unlock(&sender->lock);
}

bool sender_accept_finish(struct sender *sender, struct msg_tally *tally)
{
    pthread_mutex_lock(&sender->lock);
    bool finishing = sender->scheduler.finishing || sender->scheduler.awaits_alone;
    *tally = sender->scheduler.tally;
    tally->files_done = tally->files;
    tally->bytes_done = tally->bytes;
    pthread_mutex_unlock(&sender->lock);
    return finishing;
}
