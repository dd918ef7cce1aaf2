#include "lib/errands.h"

#include <stdlib.h>
#include <sys/queue.h>
#include <unistd.h>

#include "lib/log.h"
#include "lib/memory.h"
#include "lib/os/process.h"
#include "lib/thread.h"

struct errand {
    TAILQ_ENTRY(errand) link;
    struct errands *errands;
    loop_fn *work, *done;
    void *context;
    pthread_t thread;
    bool joinable;
};

struct errands {
    struct loop *loop;
    const char *name;
    size_t room;
    TAILQ_HEAD(, errand) running, waiting;
    int cancel;
    struct log_limit complaints;
};

static void finish(void *context);

static void *perform(void *context)
{
    struct errand *errand = context;
    errand->work(errand->context);
    loop_post(errand->errands->loop, finish, errand);
    return NULL;
}

static void start_next(struct errands *errands)
{
    struct errand *errand = TAILQ_FIRST(&errands->waiting);
    if (!errand || !errands->room)
        return;
    errands->room--;
    TAILQ_REMOVE(&errands->waiting, errand, link);
    TAILQ_INSERT_TAIL(&errands->running, errand, link);
    struct error error;
    errand->joinable = thread_start(&errand->thread, errands->name, perform, errand, &error);
    if (errand->joinable)
        return;
    /* Slow, but every caller still gets its answer. */
    if (log_allow(&errands->complaints))
        log_warn("%s; working without one", error.text);
    perform(errand);
}

static void join(struct errand *errand)
{
    if (errand->joinable)
        pthread_join(errand->thread, NULL);
    errand->joinable = false;
}

static void finish(void *context)
{
    struct errand *errand = context;
    struct errands *errands = errand->errands;
    join(errand);
    TAILQ_REMOVE(&errands->running, errand, link);
    errands->room++;
    start_next(errands);
    errand->done(errand->context);
    free(errand);
}

struct errands *errands_open(struct loop *loop, const char *name, size_t most, struct error *error)
{
    int cancel = process_bell_open();
    if (cancel < 0) {
        error_system(error, "cannot prepare the %s threads", name);
        return NULL;
    }
    struct errands *errands = memory_zeroed(sizeof *errands);
    *errands = (struct errands){.loop = loop, .name = name, .room = most, .cancel = cancel};
    TAILQ_INIT(&errands->running);
    TAILQ_INIT(&errands->waiting);
    return errands;
}

void errands_run(struct errands *errands, loop_fn *work, loop_fn *done, void *context)
{
    struct errand *errand = memory_zeroed(sizeof *errand);
    *errand = (struct errand){.errands = errands, .work = work, .done = done, .context = context};
    TAILQ_INSERT_TAIL(&errands->waiting, errand, link);
    start_next(errands);
}

const int *errands_cancel(const struct errands *errands)
{
    return &errands->cancel;
}

void errands_close(struct errands *errands)
{
    process_bell_ring(errands->cancel);
    while (!TAILQ_EMPTY(&errands->running)) {
        join(TAILQ_FIRST(&errands->running));
        loop_drain(errands->loop);
    }
    close(errands->cancel);
    free(errands);
}
