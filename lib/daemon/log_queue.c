#include "lib/daemon/log_queue.h"

#include <string.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/os/thread.h"

/* The caller waits this long for its line, so that a crash right afterwards does not lose it. */
#define WRITE_WAIT_MS 20
#define FLUSH_WAIT_MS 500

static struct {
    pthread_mutex_t lock;
    pthread_cond_t added, emptied;
    struct buffer lines;
    size_t dropped;
    bool started;
    bool busy;    /* lines are queued or being written */
    bool stalled; /* a wait has timed out since it was last empty, so nobody else waits */
} queue = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* One write a line, as other processes may share the descriptor. Returns how many failed. */
static size_t write_lines(const struct buffer *lines)
{
    size_t failed = 0;
    for (size_t at = 0, size; at < lines->size; at += size + 1) {
        const char *line = (const char *)lines->data + at;
        size = strlen(line);
        failed += !file_write_all(STDERR_FILENO, line, size);
    }
    return failed;
}

static _Noreturn void *run(void *unused)
{
    (void)unused;
    size_t dropped = 0;
    for (;;) {
        pthread_mutex_lock(&queue.lock);
        while (!queue.lines.size) {
            queue.busy = queue.stalled = false;
            pthread_cond_broadcast(&queue.emptied);
            pthread_cond_wait(&queue.added, &queue.lock);
        }
        struct buffer lines = queue.lines;
        dropped += queue.dropped;
        queue.lines = (struct buffer){0};
        queue.dropped = 0;
        pthread_mutex_unlock(&queue.lock);
        dropped += write_lines(&lines);
        buffer_free(&lines);
        log_report_dropped(STDERR_FILENO, &dropped);
    }
}

bool log_queue_start(struct error *error)
{
    pthread_mutex_lock(&queue.lock);
    if (!queue.started) {
        thread_cond_init(&queue.added);
        thread_cond_init(&queue.emptied);
        queue.started = thread_start(NULL, "log", run, NULL, error);
    }
    pthread_mutex_unlock(&queue.lock);
    return queue.started;
}

void log_queue_add(const char *line)
{
    size_t size = strlen(line) + 1;
    pthread_mutex_lock(&queue.lock);
    if (queue.lines.size + size <= LOG_QUEUE_BYTES)
        buffer_add(&queue.lines, line, size);
    else
        queue.dropped++;
    queue.busy = true;
    if (queue.started && !queue.stalled) {
        pthread_cond_signal(&queue.added);
        if (!thread_cond_wait_ms(&queue.emptied, &queue.lock, WRITE_WAIT_MS))
            queue.stalled = queue.busy;
    }
    pthread_mutex_unlock(&queue.lock);
}

void log_queue_flush(void)
{
    if (!log_queue_start(&(struct error){0})) {
        write_lines(&queue.lines);
        return;
    }
    pthread_mutex_lock(&queue.lock);
    while (queue.busy && thread_cond_wait_ms(&queue.emptied, &queue.lock, FLUSH_WAIT_MS))
        continue;
    pthread_mutex_unlock(&queue.lock);
}
