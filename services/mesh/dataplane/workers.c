#include "services/mesh/dataplane/workers.h"

#include <poll.h>
#include <stdlib.h>

#include "lib/base/clock.h"
#include "lib/base/memory.h"
#include "lib/os/sched.h"
#include "lib/os/thread.h"
#include "lib/os/wakeup.h"
#include "services/mesh/dataplane/rx.h"

#define BEHIND_ROUNDS 8 /* with a full batch, in a row */
#define HEAVY_PACKETS 4 /* a batch of more touches memory that is worth giving back */
#define RELEASE_MS 2000

struct worker {
    struct workers *workers;
    pthread_t thread;
    struct batch *batch;
    pthread_mutex_t working;
    unsigned behind;
    int64_t heavy_ns; /* when its last heavy batch was, or 0 if it has freed memory since */
};

struct workers {
    struct dataplane *plane;
    struct worker all[WORKERS_MAX];
    size_t count;
    atomic_bool stopping, pausing, broken;
    pthread_mutex_t pause_lock; /* held while pausing, so that the loop is not starved */
    pthread_mutex_t lock;
    pthread_cond_t woken;
    atomic_size_t asleep; /* changes under `lock` */
    bool wanted;          /* under `lock` */
};

/* The sources, then the congested tunnels' sockets, then the wakeup descriptor. */
struct poll_set {
    struct pollfd fds[RX_SOURCES_MAX + TUNNELS_MAX + 1];
    uint16_t tunnels[RX_SOURCES_MAX + TUNNELS_MAX];
    size_t sources;
    size_t count; /* without the wakeup descriptor */
};

static void fill_poll_set(const struct dataplane *plane, struct poll_set *set)
{
    size_t count = 0;
    for (set->sources = plane->source_count; count < set->sources; count++)
        set->fds[count] = (struct pollfd){.fd = plane->sources[count].fd, .events = POLLIN};
    for (size_t word = 0; word < COUNT_OF(plane->tx_shared.congested); word++)
        for (uint64_t bits = plane->tx_shared.congested[word]; bits; bits &= bits - 1) {
            size_t tunnel = word * 64 + (size_t)__builtin_ctzll(bits);
            set->tunnels[count] = (uint16_t)tunnel;
            set->fds[count++] =
                (struct pollfd){.fd = plane->tunnels[tunnel].tx.fd, .events = POLLOUT};
        }
    set->fds[count] = (struct pollfd){.fd = plane->tx_shared.wakeup, .events = POLLIN};
    set->count = count;
}

static void wake_another(struct workers *workers)
{
    pthread_mutex_lock(&workers->lock);
    workers->wanted = true;
    pthread_cond_signal(&workers->woken);
    pthread_mutex_unlock(&workers->lock);
}

/* One batch from each that is ready, so that none can starve the others. */
static void serve(struct worker *worker, const struct poll_set *set)
{
    struct workers *workers = worker->workers;
    struct dataplane *plane = workers->plane;
    if (workers->pausing) {
        pthread_mutex_lock(&workers->pause_lock);
        pthread_mutex_unlock(&workers->pause_lock);
    }
    bool full = false;
    pthread_mutex_lock(&worker->working);
    for (size_t i = 0; i < set->count; i++) {
        if (!set->fds[i].revents)
            continue;
        if (i >= set->sources)
            tx_drain(&plane->tunnels[set->tunnels[i]].tx, worker->batch->thread);
        else if (!plane->sources[i].is_tun || !(set->fds[i].revents & (POLLERR | POLLHUP)))
            full |= rx_run(worker->batch, &plane->sources[i]);
        else if (!atomic_exchange(&workers->broken, true))
            control_queue_broken(plane->control);
    }
    pthread_mutex_unlock(&worker->working);
    worker->behind = full ? worker->behind + 1 : 0;
    if (worker->behind >= BEHIND_ROUNDS && workers->asleep) {
        worker->behind = 0;
        wake_another(workers);
    }
}

static void release_memory(struct worker *worker)
{
    struct dataplane *plane = worker->workers->plane;
    batch_release_memory(worker->batch);
    pthread_mutex_lock(&worker->working);
    for (size_t i = 0; i < TUNNELS_MAX; i++)
        tx_release_memory(&plane->tunnels[i].tx);
    pthread_mutex_unlock(&worker->working);
    pthread_mutex_lock(&plane->tx_shared.lock);
    fq_codel_pool_release_memory(plane->tx_shared.pool);
    pthread_mutex_unlock(&plane->tx_shared.lock);
}

static void release_if_quiet(struct worker *worker, bool congested)
{
    if (congested || worker->batch->most > HEAVY_PACKETS || worker->behind > 1) {
        worker->heavy_ns = clock_ns();
    } else if (worker->heavy_ns && clock_ns() - worker->heavy_ns >= RELEASE_MS * INT64_C(1000000)) {
        release_memory(worker);
        worker->heavy_ns = 0;
    }
    worker->batch->most = 0;
}

/* Also returns when it is time to give its memory back. */
static void sleep_until_woken(struct worker *worker)
{
    struct workers *workers = worker->workers;
    pthread_mutex_lock(&workers->lock);
    workers->asleep++;
    for (bool waiting = true; waiting && !workers->wanted && !workers->stopping;) {
        if (worker->heavy_ns)
            waiting = thread_cond_wait_ms(&workers->woken, &workers->lock, RELEASE_MS);
        else
            pthread_cond_wait(&workers->woken, &workers->lock);
    }
    workers->wanted = false;
    workers->asleep--;
    pthread_mutex_unlock(&workers->lock);
}

static void *work(void *argument)
{
    struct worker *worker = argument;
    struct workers *workers = worker->workers;
    bool first = worker == workers->all;
    sched_prefer_short_slices();
    while (!workers->stopping && !workers->broken) {
        struct poll_set set;
        fill_poll_set(workers->plane, &set);
        int timeout_ms = !first ? 0 : worker->heavy_ns ? RELEASE_MS : -1;
        bool ready = poll(set.fds, set.count + first, timeout_ms) > 0;
        if (ready)
            serve(worker, &set);
        else
            worker->behind = 0;
        if (set.fds[set.count].revents)
            wakeup_clear(workers->plane->tx_shared.wakeup);
        release_if_quiet(worker, set.count > set.sources);
        if (!ready && !first)
            sleep_until_woken(worker);
    }
    return NULL;
}

struct workers *workers_start(struct dataplane *plane, size_t count, struct error *error)
{
    struct workers *workers = memory_zeroed(sizeof *workers);
    workers->plane = plane;
    pthread_mutex_init(&workers->pause_lock, NULL);
    pthread_mutex_init(&workers->lock, NULL);
    thread_cond_init(&workers->woken);
    for (; workers->count < count; workers->count++) {
        struct worker *worker = &workers->all[workers->count];
        *worker = (struct worker){.workers = workers,
                                  .batch = batch_new(plane, (unsigned)workers->count)};
        pthread_mutex_init(&worker->working, NULL);
        if (!thread_start(&worker->thread, "dataplane", work, worker, error)) {
            batch_free(worker->batch);
            workers_stop(workers);
            return NULL;
        }
    }
    return workers;
}

void workers_stop(struct workers *workers)
{
    if (!workers)
        return;
    pthread_mutex_lock(&workers->lock);
    workers->stopping = true;
    pthread_cond_broadcast(&workers->woken);
    pthread_mutex_unlock(&workers->lock);
    wakeup_signal(workers->plane->tx_shared.wakeup);
    for (size_t i = 0; i < workers->count; i++) {
        pthread_join(workers->all[i].thread, NULL);
        pthread_mutex_destroy(&workers->all[i].working);
        batch_free(workers->all[i].batch);
    }
    pthread_cond_destroy(&workers->woken);
    pthread_mutex_destroy(&workers->lock);
    pthread_mutex_destroy(&workers->pause_lock);
    free(workers);
}

void workers_pause(struct workers *workers)
{
    pthread_mutex_lock(&workers->pause_lock);
    workers->pausing = true;
    for (size_t i = 0; i < workers->count; i++)
        pthread_mutex_lock(&workers->all[i].working);
}

void workers_resume(struct workers *workers)
{
    for (size_t i = 0; i < workers->count; i++)
        pthread_mutex_unlock(&workers->all[i].working);
    workers->pausing = false;
    pthread_mutex_unlock(&workers->pause_lock);
}
