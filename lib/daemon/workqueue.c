#include "lib/daemon/workqueue.h"

#include <stdlib.h>
#include <sys/queue.h>
#include <unistd.h>

#include "lib/base/log.h"
#include "lib/base/memory.h"
#include "lib/os/thread.h"
#include "lib/os/wakeup.h"

struct task {
    TAILQ_ENTRY(task) link;
    struct workqueue *workqueue;
    loop_fn *work, *done;
    void *context;
    pthread_t thread;
    bool joinable;
};

struct workqueue {
    struct loop *loop;
    const char *name;
    size_t room;
    TAILQ_HEAD(, task) running, waiting;
    int cancel;
    struct log_limit complaints;
};

static void finish(void *context);

static void *perform(void *context)
{
    struct task *task = context;
    task->work(task->context);
    loop_post(task->workqueue->loop, finish, task);
    return NULL;
}

static void start_next(struct workqueue *workqueue)
{
    struct task *task = TAILQ_FIRST(&workqueue->waiting);
    if (!task || !workqueue->room)
        return;
    workqueue->room--;
    TAILQ_REMOVE(&workqueue->waiting, task, link);
    TAILQ_INSERT_TAIL(&workqueue->running, task, link);
    struct error error;
    task->joinable = thread_start(&task->thread, workqueue->name, perform, task, &error);
    if (task->joinable)
        return;
    /* Slow, but every caller still gets its answer. */
    if (log_allow(&workqueue->complaints))
        log_warn("%s; working without one", error.text);
    perform(task);
}

static void join(struct task *task)
{
    if (task->joinable)
        pthread_join(task->thread, NULL);
    task->joinable = false;
}

static void finish(void *context)
{
    struct task *task = context;
    struct workqueue *workqueue = task->workqueue;
    join(task);
    TAILQ_REMOVE(&workqueue->running, task, link);
    workqueue->room++;
    start_next(workqueue);
    task->done(task->context);
    free(task);
}

struct workqueue *workqueue_open(struct loop *loop, const char *name, size_t most,
                                 struct error *error)
{
    int cancel = wakeup_open();
    if (cancel < 0) {
        error_system(error, "cannot prepare the %s threads", name);
        return NULL;
    }
    struct workqueue *workqueue = memory_zeroed(sizeof *workqueue);
    *workqueue = (struct workqueue){.loop = loop, .name = name, .room = most, .cancel = cancel};
    TAILQ_INIT(&workqueue->running);
    TAILQ_INIT(&workqueue->waiting);
    return workqueue;
}

void workqueue_run(struct workqueue *workqueue, loop_fn *work, loop_fn *done, void *context)
{
    struct task *task = memory_zeroed(sizeof *task);
    *task = (struct task){.workqueue = workqueue, .work = work, .done = done, .context = context};
    TAILQ_INSERT_TAIL(&workqueue->waiting, task, link);
    start_next(workqueue);
}

const int *workqueue_cancel_fd(const struct workqueue *workqueue)
{
    return &workqueue->cancel;
}

void workqueue_close(struct workqueue *workqueue)
{
    wakeup_signal(workqueue->cancel);
    while (!TAILQ_EMPTY(&workqueue->running)) {
        join(TAILQ_FIRST(&workqueue->running));
        loop_drain(workqueue->loop);
    }
    wakeup_close(workqueue->cancel);
    free(workqueue);
}
