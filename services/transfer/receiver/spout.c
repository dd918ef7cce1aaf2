#include "services/transfer/receiver/spout.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/memory.h"
#include "lib/os/disk.h"
#include "lib/os/thread.h"
#include "services/transfer/manifest/manifest.h"

#define LOOK_UP_MS 50

struct spout {
    struct target *target;
    uint8_t *window;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t moved;
    uint64_t ready, written;
    bool stopping;
};

/* Records what was written, and waits for more. Returns how much follows in one piece, or 0. */
static size_t await_bytes(struct spout *spout, size_t written)
{
    pthread_mutex_lock(&spout->lock);
    spout->written += written;
    pthread_cond_broadcast(&spout->moved);
    while (spout->ready == spout->written && !spout->stopping)
        pthread_cond_wait(&spout->moved, &spout->lock);
    uint64_t size = spout->stopping ? 0 : spout->ready - spout->written;
    pthread_mutex_unlock(&spout->lock);
    uint64_t to_wrap = LIMIT_PIPE_WINDOW - spout->written % LIMIT_PIPE_WINDOW;
    return size < to_wrap ? size : to_wrap;
}

static bool pour(struct spout *spout, struct job *job)
{
    ssize_t written = 0;
    for (size_t size; (size = await_bytes(spout, (size_t)written));) {
        const uint8_t *bytes = spout->window + spout->written % LIMIT_PIPE_WINDOW;
        job->pipe_used = true;
        written = write(job->pipe, bytes, size);
        if (written < 0 && errno != EAGAIN && errno != EINTR)
            return false;
        if (written < 0) {
            written = 0;
            poll(&(struct pollfd){.fd = job->pipe, .events = POLLOUT}, 1, LOOK_UP_MS);
        }
        manifest_feed_pipe(job->manifest, bytes, (size_t)written);
    }
    return true;
}

static void *run(void *argument)
{
    struct spout *spout = argument;
    struct job *job = spout->target->job;
    struct error error;
    struct stat status;
    /* The flag is shared with the command, so it is set only where a write can wait for ever. */
    int flags = fcntl(job->pipe, F_GETFL);
    if (fstat(job->pipe, &status) == 0 && (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode)))
        fcntl(job->pipe, F_SETFL, flags | O_NONBLOCK);
    disk_widen_pipe(job->pipe);
    if (!pour(spout, job)) {
        error_system(&error, "cannot write to standard output");
        target_break(spout->target, &error);
    }
    fcntl(job->pipe, F_SETFL, flags);
    return NULL;
}

struct spout *spout_new(struct target *target, struct error *error)
{
    struct spout *spout = memory_zeroed(sizeof *spout);
    spout->target = target;
    spout->window = memory_zeroed(LIMIT_PIPE_WINDOW);
    pthread_mutex_init(&spout->lock, NULL);
    thread_cond_init(&spout->moved);
    if (thread_start(&spout->thread, "spout", run, spout, error))
        return spout;
    free(spout->window);
    free(spout);
    return NULL;
}

void spout_free(struct spout *spout)
{
    pthread_mutex_lock(&spout->lock);
    spout->stopping = true;
    pthread_cond_broadcast(&spout->moved);
    pthread_mutex_unlock(&spout->lock);
    pthread_join(spout->thread, NULL);
    free(spout->window);
    free(spout);
}

bool spout_has_written(struct spout *spout, uint64_t offset)
{
    pthread_mutex_lock(&spout->lock);
    if (spout->written < offset)
        thread_cond_wait_ms(&spout->moved, &spout->lock, LOOK_UP_MS);
    bool written = spout->written >= offset;
    pthread_mutex_unlock(&spout->lock);
    return written;
}

void spout_store(struct spout *spout, uint64_t offset, struct blob data, uint64_t ready)
{
    size_t at = offset % LIMIT_PIPE_WINDOW, to_wrap = LIMIT_PIPE_WINDOW - at;
    size_t first = data.size < to_wrap ? data.size : to_wrap;
    memcpy(spout->window + at, data.data, first);
    memcpy(spout->window, data.data + first, data.size - first);
    pthread_mutex_lock(&spout->lock);
    spout->ready = ready;
    pthread_cond_broadcast(&spout->moved);
    pthread_mutex_unlock(&spout->lock);
}
