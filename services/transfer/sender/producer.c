#include "services/transfer/sender/producer.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "lib/base/memory.h"
#include "lib/os/disk.h"
#include "lib/os/thread.h"
#include "services/transfer/disk/share.h"
#include "services/transfer/manifest/manifest.h"
#include "services/transfer/sender/sender.h"

#define LOOK_UP_MS 50

static void deliver_one(struct sender *sender, struct item *item)
{
    struct items items = TAILQ_HEAD_INITIALIZER(items);
    TAILQ_INSERT_TAIL(&items, item, link);
    sender_deliver(sender, &items);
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
        scheduler_grow(&sender->scheduler, sender->pipe, size, false);
        sender_stir(sender);
    }
    while (sender->pipe && !sender->stopping) {
        if (sender->pipe->step == STEP_CHUNK)
            room = ranges_prefix(&sender->pipe->spread->have) + LIMIT_PIPE_WINDOW - size;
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
        scheduler_grow(&sender->scheduler, sender->pipe, size, true);
    sender_stir(sender);
    pthread_mutex_unlock(&sender->lock);
}

static void feed_pipe(struct sender *sender)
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
        if (poll(&(struct pollfd){.fd = job->pipe, .events = POLLIN}, 1, LOOK_UP_MS) <= 0)
            continue;
        uint8_t *place = sender->memory + size % LIMIT_PIPE_WINDOW;
        job->pipe_used = true;
        ssize_t got = read(job->pipe, place, room);
        struct error error;
        if (got > 0) {
            size += (uint64_t)got;
            manifest_feed_pipe(job->manifest, place, (size_t)got);
        } else if (!got) {
            /* Ctrl-C ends the producer too, and that must not pass for the end of the data. */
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

static void feed_shares(struct sender *sender)
{
    const struct job *job = sender->job;
    struct arena arena = {0};
    size_t count;
    const struct share_status *shares = share_survey(
        &(struct share_query){job->ctx->home, job->config, job->request.peer, &arena}, &count);
    for (const struct share_status *share = shares; share < shares + count; share++) {
        struct msg_job_note note = {.kind = "entry",
                                    .path = share->name,
                                    .type = "folder",
                                    .mode = share->share->writable ? 0755 : 0555,
                                    .mtime = share->mtime};
        deliver_one(sender, item_new_note(&note));
        note =
            (struct msg_job_note){.kind = "warning", .path = share->name, .reason = share->problem};
        if (share->problem)
            deliver_one(sender, item_new_note(&note));
    }
    arena_free(&arena);
}

void *producer_run(void *argument)
{
    struct sender *sender = argument;
    const struct job *job = sender->job;
    if (job->action == ACTION_LS && !sender->walk.origin_count) {
        feed_shares(sender);
    } else if (job->action == ACTION_LS) {
        walk_list(&sender->walk);
    } else if (job->action == ACTION_BENCH) {
        struct item *item = memory_item(sender, "bench");
        item->entry.size = job->request.size;
        deliver_one(sender, item);
    } else if (job->request.pipe && !job->accepted) {
        feed_pipe(sender);
    } else {
        walk_tree(&sender->walk);
    }
    pthread_mutex_lock(&sender->lock);
    if (!sender->stopping)
        scheduler_seal(&sender->scheduler);
    sender_stir(sender);
    pthread_mutex_unlock(&sender->lock);
    return NULL;
}
