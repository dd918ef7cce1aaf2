#include "lib/os/loop.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <unistd.h>
#include <zmq.h>

#include "lib/base/clock.h"
#include "lib/base/memory.h"
#include "lib/os/wakeup.h"

struct task {
    TAILQ_ENTRY(task) link;
    loop_fn *fn;
    void *context;
    int64_t due;
};
TAILQ_HEAD(tasks, task);

struct watch {
    loop_fn *fn; /* NULL once removed */
    void *context;
};

struct loop {
    zmq_pollitem_t *items; /* items[i] belongs to watches[i] */
    struct watch *watches;
    size_t count;
    struct tasks timers; /* soonest first */
    pthread_mutex_t lock;
    struct tasks posted;
    int wakeup;
    bool stopped;
};

static struct task *task_new(loop_fn *fn, void *context)
{
    struct task *task = memory_zeroed(sizeof *task);
    task->fn = fn;
    task->context = context;
    return task;
}

static void task_run(struct tasks *tasks, struct task *task)
{
    TAILQ_REMOVE(tasks, task, link);
    task->fn(task->context);
    free(task);
}

static void run_posted(void *context)
{
    struct loop *loop = context;
    struct tasks batch = TAILQ_HEAD_INITIALIZER(batch);
    wakeup_clear(loop->wakeup);
    pthread_mutex_lock(&loop->lock);
    TAILQ_CONCAT(&batch, &loop->posted, link);
    pthread_mutex_unlock(&loop->lock);
    for (struct task *task = TAILQ_FIRST(&batch), *next; task; task = next) {
        next = TAILQ_NEXT(task, link);
        task_run(&batch, task);
    }
}

struct loop *loop_new(struct error *error)
{
    int wakeup = wakeup_open();
    if (wakeup < 0) {
        error_system(error, "cannot make an event loop");
        return NULL;
    }
    struct loop *loop = memory_zeroed(sizeof *loop);
    TAILQ_INIT(&loop->timers);
    TAILQ_INIT(&loop->posted);
    pthread_mutex_init(&loop->lock, NULL);
    loop->wakeup = wakeup;
    loop_watch(loop, wakeup, run_posted, loop);
    return loop;
}

void loop_free(struct loop *loop)
{
    loop_drain(loop);
    for (struct task *timer = TAILQ_FIRST(&loop->timers), *next; timer; timer = next) {
        next = TAILQ_NEXT(timer, link);
        free(timer);
    }
    wakeup_close(loop->wakeup);
    pthread_mutex_destroy(&loop->lock);
    free(loop->items);
    free(loop->watches);
    free(loop);
}

static void add_watch(struct loop *loop, zmq_pollitem_t item, loop_fn *fn, void *context)
{
    loop->items = memory_resize(loop->items, loop->count + 1, sizeof *loop->items);
    loop->watches = memory_resize(loop->watches, loop->count + 1, sizeof *loop->watches);
    loop->items[loop->count] = item;
    loop->watches[loop->count++] = (struct watch){fn, context};
}

void loop_watch(struct loop *loop, int fd, loop_fn *fn, void *context)
{
    add_watch(loop, (zmq_pollitem_t){.fd = fd, .events = ZMQ_POLLIN}, fn, context);
}

void loop_watch_socket(struct loop *loop, void *socket, loop_fn *fn, void *context)
{
    add_watch(loop, (zmq_pollitem_t){.socket = socket, .fd = -1, .events = ZMQ_POLLIN}, fn,
              context);
}

void loop_unwatch(struct loop *loop, int fd)
{
    for (size_t i = 0; i < loop->count; i++) {
        if (!loop->items[i].socket && loop->items[i].fd == fd)
            loop->watches[i].fn = NULL;
    }
}

void loop_cancel(struct loop *loop, loop_fn *fn, void *context)
{
    for (struct task *timer = TAILQ_FIRST(&loop->timers); timer; timer = TAILQ_NEXT(timer, link)) {
        if (timer->fn == fn && timer->context == context) {
            TAILQ_REMOVE(&loop->timers, timer, link);
            free(timer);
            return;
        }
    }
}

void loop_after(struct loop *loop, int64_t ms, loop_fn *fn, void *context)
{
    struct task *timer = task_new(fn, context), *later;
    timer->due = clock_ms() + ms;
    loop_cancel(loop, fn, context);
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it misses that TAILQ_REMOVE updates the head */
    for (later = TAILQ_FIRST(&loop->timers); later && later->due <= timer->due;)
        later = TAILQ_NEXT(later, link);
    if (later)
        TAILQ_INSERT_BEFORE(later, timer, link);
    else
        TAILQ_INSERT_TAIL(&loop->timers, timer, link);
}

void loop_post(struct loop *loop, loop_fn *fn, void *context)
{
    struct task *task = task_new(fn, context);
    pthread_mutex_lock(&loop->lock);
    TAILQ_INSERT_TAIL(&loop->posted, task, link);
    wakeup_signal(loop->wakeup);
    pthread_mutex_unlock(&loop->lock);
}

void loop_stop(struct loop *loop)
{
    loop->stopped = true;
}

static void drop_removed_watches(struct loop *loop)
{
    size_t kept = 0;
    for (size_t i = 0; i < loop->count; i++) {
        if (loop->watches[i].fn) {
            loop->items[kept] = loop->items[i];
            loop->watches[kept++] = loop->watches[i];
        }
    }
    loop->count = kept;
}

/* How long to wait for events: -1 is for ever. */
static long until_timer(const struct loop *loop)
{
    const struct task *timer = TAILQ_FIRST(&loop->timers);
    if (!timer)
        return -1;
    int64_t left = timer->due - clock_ms(); /* NOLINT(clang-analyzer-unix.Malloc): as above */
    return left > 0 ? (long)left : 0;
}

void loop_run(struct loop *loop)
{
    while (!loop->stopped) {
        if (!until_timer(loop))
            task_run(&loop->timers, TAILQ_FIRST(&loop->timers));
        long wait = loop->stopped ? 0 : until_timer(loop);
        drop_removed_watches(loop);
        /* zmq_poll, not poll on ZMQ_FD, which is edge-triggered. */
        if (zmq_poll(loop->items, (int)loop->count, wait) <= 0)
            continue;
        for (size_t i = 0; i < loop->count; i++) {
            if (loop->items[i].revents && loop->watches[i].fn)
                loop->watches[i].fn(loop->watches[i].context);
        }
    }
}

static bool has_posted(struct loop *loop)
{
    pthread_mutex_lock(&loop->lock);
    bool any = !TAILQ_EMPTY(&loop->posted);
    pthread_mutex_unlock(&loop->lock);
    return any;
}

void loop_drain(struct loop *loop)
{
    while (has_posted(loop))
        run_posted(loop);
}
