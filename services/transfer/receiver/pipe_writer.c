#include "services/transfer/receiver/pipe_writer.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/memory.h"
#include "lib/os/disk.h"
#include "lib/os/fd.h"
#include "lib/os/thread.h"
#include "services/transfer/manifest/manifest.h"

#define LOOK_UP_MS 50

struct pipe_writer {
    struct destination *dest;
    uint8_t *window;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t moved;
    uint64_t ready, written;
    bool stopping;
};

/* Records what was written, and waits for more. Returns how much follows in one piece, or 0. */
static size_t await_bytes(struct pipe_writer *writer, size_t written)
{
    pthread_mutex_lock(&writer->lock);
    writer->written += written;
    pthread_cond_broadcast(&writer->moved);
    while (writer->ready == writer->written && !writer->stopping)
        pthread_cond_wait(&writer->moved, &writer->lock);
    uint64_t size = writer->stopping ? 0 : writer->ready - writer->written;
    pthread_mutex_unlock(&writer->lock);
    uint64_t to_wrap = LIMIT_PIPE_WINDOW - writer->written % LIMIT_PIPE_WINDOW;
    return size < to_wrap ? size : to_wrap;
}

static bool write_all(struct pipe_writer *writer, struct job *job)
{
    ssize_t written = 0;
    for (size_t size; (size = await_bytes(writer, (size_t)written));) {
        const uint8_t *bytes = writer->window + writer->written % LIMIT_PIPE_WINDOW;
        job->pipe_used = true;
        written = write(job->pipe, bytes, size);
        if (written < 0 && errno != EAGAIN && errno != EINTR)
            return false;
        if (written < 0) {
            written = 0;
            fd_await(job->pipe, true, LOOK_UP_MS);
        }
        manifest_feed_pipe(job->manifest, bytes, (size_t)written);
    }
    return true;
}

static void *run(void *argument)
{
    struct pipe_writer *writer = argument;
    struct job *job = writer->dest->job;
    struct error error;
    struct stat status;
    /* The flag is shared with the command, so it is set only where a write can wait for ever. */
    int flags = fcntl(job->pipe, F_GETFL);
    if (fstat(job->pipe, &status) == 0 && (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode)))
        fcntl(job->pipe, F_SETFL, flags | O_NONBLOCK);
    disk_widen_pipe(job->pipe);
    if (!write_all(writer, job)) {
        error_system(&error, "cannot write to standard output");
        destination_fail(writer->dest, &error);
    }
    fcntl(job->pipe, F_SETFL, flags);
    return NULL;
}

struct pipe_writer *pipe_writer_new(struct destination *dest, struct error *error)
{
    struct pipe_writer *writer = memory_zeroed(sizeof *writer);
    writer->dest = dest;
    writer->window = memory_zeroed(LIMIT_PIPE_WINDOW);
    pthread_mutex_init(&writer->lock, NULL);
    thread_cond_init(&writer->moved);
    if (thread_start(&writer->thread, "pipe writer", run, writer, error))
        return writer;
    free(writer->window);
    free(writer);
    return NULL;
}

void pipe_writer_free(struct pipe_writer *writer)
{
    pthread_mutex_lock(&writer->lock);
    writer->stopping = true;
    pthread_cond_broadcast(&writer->moved);
    pthread_mutex_unlock(&writer->lock);
    pthread_join(writer->thread, NULL);
    free(writer->window);
    free(writer);
}

bool pipe_writer_has_written(struct pipe_writer *writer, uint64_t offset)
{
    pthread_mutex_lock(&writer->lock);
    if (writer->written < offset)
        thread_cond_wait_ms(&writer->moved, &writer->lock, LOOK_UP_MS);
    bool written = writer->written >= offset;
    pthread_mutex_unlock(&writer->lock);
    return written;
}

void pipe_writer_store(struct pipe_writer *writer, uint64_t offset, struct blob data,
                       uint64_t ready)
{
    size_t at = offset % LIMIT_PIPE_WINDOW, to_wrap = LIMIT_PIPE_WINDOW - at;
    size_t first = data.size < to_wrap ? data.size : to_wrap;
    memcpy(writer->window + at, data.data, first);
    memcpy(writer->window, data.data + first, data.size - first);
    pthread_mutex_lock(&writer->lock);
    writer->ready = ready;
    pthread_cond_broadcast(&writer->moved);
    pthread_mutex_unlock(&writer->lock);
}
