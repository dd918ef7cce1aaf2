#include "services/transfer/sender/sender.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "lib/base/clock.h"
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

/* With --bond, a wire whose data has been out this long while another has nothing to do loses its
 * streams, so that the other finishes the work. It then gets no work for SUSPEND_MS. */
#define SLOW_WIRE_MS 150
#define IDLE_MS 50
#define SUSPEND_MS 3000
#define PIPE_POLL_MS 50
#define CHUNK_MIN 4096
#define CHUNKS_A_SECOND 32

/* Waking one is enough: a stream that fills its batch wakes the next. */
static void wake_one(struct sender *sender)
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
    wake_one(sender);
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
    while (limit && size > CHUNK_MIN && size > limit / CHUNKS_A_SECOND)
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
    sender->patience = SLOW_WIRE_MS;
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

static bool is_suspended(const struct sender *sender, const struct sender_stream *member,
                         int64_t now)
{
    if (sender->suspended[member->stream->wire] <= now)
        return false;
    const struct sender_stream *other;
    LIST_FOREACH (other, &sender->streams, link) {
        if (sender->suspended[other->stream->wire] <= now && !other->stream->cancelled)
            return true;
    }
    return false;
}

void sender_join(struct sender *sender, struct sender_stream *member)
{
    pthread_mutex_lock(&sender->lock);
    LIST_INSERT_HEAD(&sender->streams, member, link);
    fair_share_join(&sender->share);
    pthread_mutex_unlock(&sender->lock);
}

void sender_leave(struct sender *sender, struct sender_stream *member)
{
    pthread_mutex_lock(&sender->lock);
    LIST_REMOVE(member, link);
    fair_share_leave(&sender->share, &member->share, clock_ms());
    sender_wake(sender);
    pthread_mutex_unlock(&sender->lock);
}

static void suspend_slow_wires(struct sender *sender, const struct sender_stream *idle, int64_t now)
{
    const struct sender_stream *member;
    LIST_FOREACH (member, &sender->streams, link) {
        int64_t oldest = member->inflight->oldest;
        uint64_t wire = member->stream->wire;
        if (wire != idle->stream->wire && oldest && now - oldest > sender->patience &&
            !member->stream->cancelled) {
            sender->suspended[wire] = now + SUSPEND_MS;
            /* If it is the far disk that is slow, moving work about must not go on for ever. */
            sender->patience += IDLE_MS;
            stream_set_retire_wire(member->stream->stream_set, wire);
        }
    }
}

static uint64_t weight(const struct request *request)
{
    if (request->step == STEP_CHUNK)
        return chunks_weight(request);
    if (request->step == STEP_REREAD)
        return LIMIT_CHUNK;
    bool reads = request->step == STEP_WHOLE || request->step == STEP_COMPARE;
    return reads ? request->item->counted : 0;
}

size_t sender_take(struct sender *sender, struct sender_stream *member, struct request *out,
                   size_t most)
{
    int64_t now = clock_ms();
    size_t count = 0;
    uint64_t bytes = 0;
    pthread_mutex_lock(&sender->lock);
    bool able = most && !is_suspended(sender, member, now);
    const struct msg_tally *tally = &sender->scheduler.tally;
    uint64_t left = tally->counted && !sender->pipe ? tally->bytes - tally->bytes_done : UINT64_MAX;
    uint64_t room = fair_share_chunk(&sender->share, &member->share, left, now);
    uint64_t batch =
        room && room < sender->scheduler.chunks.size ? room : sender->scheduler.chunks.size;
    sender->scheduler.chunks.room = room;
    while (able && count < most && bytes < batch &&
           scheduler_take(&sender->scheduler, now, &out[count]))
        bytes += weight(&out[count++]);
    sender->asked += count;
    able = able && (room || count);
    member->idle = able && !count;
    if (count || member->inflight->oldest || !able || !member->idle_since)
        member->idle_since = now;
    else if (now - member->idle_since >= IDLE_MS)
        suspend_slow_wires(sender, member, now);
    if (count == most || !able || bytes >= batch)
        wake_one(sender);
    pthread_mutex_unlock(&sender->lock);
    return count;
}

void sender_answer(struct sender *sender, const struct request *request,
                   const struct answer *answer)
{
    struct scheduler *scheduler = &sender->scheduler;
    bool piped = request->item == sender->pipe;
    uint64_t settled = scheduler->tally.files_done;
    answers_take(scheduler, request, answer);
    question_note_progress(&sender->question);
    if (piped && scheduler->tally.files_done != settled)
        sender->pipe = NULL;
    /* The walk goes on in long runs, not an item at a time. */
    if (piped || (scheduler->count <= SCHEDULER_ITEMS_MAX * 3 / 4 &&
                  scheduler->cost <= SCHEDULER_BYTES_MAX * 3 / 4))
        pthread_cond_signal(&sender->room);
    if (scheduler->finished || scheduler->fatal.fault)
        job_wake(sender->job);
}

void sender_warn(struct sender *sender, const struct item *item, const char *reason)
{
    pthread_mutex_lock(&sender->lock);
    scheduler_warn(&sender->scheduler, item, reason);
    pthread_mutex_unlock(&sender->lock);
}

int64_t sender_reserve(struct sender *sender, int64_t size)
{
    int64_t now = clock_ns(), slack = 1000000000 / CHUNKS_A_SECOND;
    pthread_mutex_lock(&sender->lock);
    if (sender->pace < now - slack)
        sender->pace = now - slack;
    int64_t limit = (int64_t)sender->job->limit;
    sender->pace += limit ? size * 1000000000 / limit : 0;
    int64_t due = sender->pace;
    pthread_mutex_unlock(&sender->lock);
    return due;
}

uint64_t *sender_idle_counter(struct sender *sender, struct msg_waits *waits)
{
    pthread_mutex_lock(&sender->lock);
    bool feeding = !sender->scheduler.tally.counted && !scheduler_is_full(&sender->scheduler);
    uint64_t *counter = feeding && !sender->pipe ? &waits->source : NULL;
    if (sender->pace > clock_ns())
        counter = &waits->limit;
    else if (!counter && !sender->asked)
        counter = sender->pending ? &waits->destination : &waits->source;
    pthread_mutex_unlock(&sender->lock);
    return counter;
}
