#include "services/mesh/dataplane/crew.h"

#include <poll.h>
#include <stdlib.h>

#include "lib/base/clock.h"
#include "lib/base/memory.h"
#include "lib/os/pages.h"
#include "lib/os/process.h"
#include "lib/os/thread.h"
#include "services/mesh/dataplane/intake.h"

#define BEHIND_ROUNDS 8 /* with a full batch, in a row */
#define HEAVY_PACKETS 4 /* a batch of more touches memory that is worth giving back */
#define REST_MS 2000

struct hand {
    struct crew *crew;
    pthread_t thread;
    struct batch *batch;
    pthread_mutex_t working;
    unsigned behind;
    int64_t heavy_ns; /* when its last heavy batch was, or 0 if it has rested since */
};

struct crew {
    struct dataplane *plane;
    struct hand hands[CREW_MAX];
    size_t count;
    atomic_bool stopping, pausing, broken;
    pthread_mutex_t gate; /* held during a pause; a plain mutex need not be fair to the loop */
    pthread_mutex_t lock;
    pthread_cond_t called;
    atomic_size_t asleep; /* changes under `lock` */
    bool wanted;          /* under `lock` */
};

/* The sources, then the congested outlets, then the bell. */
struct watch {
    struct pollfd fds[PARTS_SOURCES_MAX + TUNNELS_MAX + 1];
    uint16_t tunnels[PARTS_SOURCES_MAX + TUNNELS_MAX];
    size_t count; /* without the bell */
};

static void fill_watch(const struct dataplane *plane, struct watch *watch)
{
    size_t count = 0;
    for (; count < plane->source_count; count++)
        watch->fds[count] = (struct pollfd){.fd = plane->sources[count].fd, .events = POLLIN};
    for (size_t word = 0; word < COUNT_OF(plane->outlets.congested); word++)
        for (uint64_t bits = plane->outlets.congested[word]; bits; bits &= bits - 1) {
            size_t tunnel = word * 64 + (size_t)__builtin_ctzll(bits);
            watch->tunnels[count] = (uint16_t)tunnel;
            watch->fds[count++] =
                (struct pollfd){.fd = plane->tunnels[tunnel].outlet.fd, .events = POLLOUT};
        }
    watch->fds[count] = (struct pollfd){.fd = plane->outlets.wakeup, .events = POLLIN};
    watch->count = count;
}

static void call_for_help(struct crew *crew)
{
    pthread_mutex_lock(&crew->lock);
    crew->wanted = true;
    pthread_cond_signal(&crew->called);
    pthread_mutex_unlock(&crew->lock);
}

/* One batch from each that is ready, so that none can starve the others. */
static void serve(struct hand *hand, const struct watch *watch)
{
    struct crew *crew = hand->crew;
    struct dataplane *plane = crew->plane;
    if (crew->pausing) {
        pthread_mutex_lock(&crew->gate);
        pthread_mutex_unlock(&crew->gate);
    }
    bool full = false;
    pthread_mutex_lock(&hand->working);
    for (size_t i = 0; i < watch->count; i++) {
        if (!watch->fds[i].revents)
            continue;
        if (i >= plane->source_count)
            outlet_pump(&plane->tunnels[watch->tunnels[i]].outlet, hand->batch->thread);
        else if (!plane->sources[i].is_tun || !(watch->fds[i].revents & POLLERR))
            full |= intake_run(hand->batch, &plane->sources[i]);
        else if (!atomic_exchange(&crew->broken, true))
            inbox_broken(plane->inbox);
    }
    pthread_mutex_unlock(&hand->working);
    hand->behind = full ? hand->behind + 1 : 0;
    if (hand->behind >= BEHIND_ROUNDS && crew->asleep) {
        hand->behind = 0;
        call_for_help(crew);
    }
}

static void rest(struct hand *hand)
{
    struct dataplane *plane = hand->crew->plane;
    batch_rest(hand->batch);
    pthread_mutex_lock(&hand->working);
    for (size_t i = 0; i < TUNNELS_MAX; i++)
        outlet_rest(&plane->tunnels[i].outlet);
    pthread_mutex_unlock(&hand->working);
    pthread_mutex_lock(&plane->outlets.lock);
    backlog_pool_rest(plane->outlets.pool);
    pthread_mutex_unlock(&plane->outlets.lock);
}

static void rest_if_quiet(struct hand *hand, bool congested)
{
    if (congested || hand->batch->most > HEAVY_PACKETS || hand->behind > 1) {
        hand->heavy_ns = clock_ns();
    } else if (hand->heavy_ns && clock_ns() - hand->heavy_ns >= REST_MS * INT64_C(1000000)) {
        rest(hand);
        hand->heavy_ns = 0;
    }
    hand->batch->most = 0;
}

/* Also returns when it is time to give its memory back. */
static void sleep_until_called(struct hand *hand)
{
    struct crew *crew = hand->crew;
    pthread_mutex_lock(&crew->lock);
    crew->asleep++;
    for (bool patient = true; patient && !crew->wanted && !crew->stopping;) {
        if (hand->heavy_ns)
            patient = thread_cond_wait_ms(&crew->called, &crew->lock, REST_MS);
        else
            pthread_cond_wait(&crew->called, &crew->lock);
    }
    crew->wanted = false;
    crew->asleep--;
    pthread_mutex_unlock(&crew->lock);
}

static void *work(void *argument)
{
    struct hand *hand = argument;
    struct crew *crew = hand->crew;
    bool first = hand == crew->hands;
    process_prefer_short_slices();
    while (!crew->stopping && !crew->broken) {
        struct watch watch;
        fill_watch(crew->plane, &watch);
        int patience_ms = !first ? 0 : hand->heavy_ns ? REST_MS : -1;
        bool ready = poll(watch.fds, watch.count + first, patience_ms) > 0;
        if (ready)
            serve(hand, &watch);
        else
            hand->behind = 0;
        if (watch.fds[watch.count].revents)
            wakeup_clear(crew->plane->outlets.wakeup);
        rest_if_quiet(hand, watch.count > crew->plane->source_count);
        if (!ready && !first)
            sleep_until_called(hand);
    }
    return NULL;
}

struct crew *crew_start(struct dataplane *plane, size_t count, struct error *error)
{
    struct crew *crew = memory_zeroed(sizeof *crew);
    crew->plane = plane;
    pthread_mutex_init(&crew->gate, NULL);
    pthread_mutex_init(&crew->lock, NULL);
    thread_cond_init(&crew->called);
    for (; crew->count < count; crew->count++) {
        struct hand *hand = &crew->hands[crew->count];
        *hand = (struct hand){.crew = crew, .batch = batch_new(plane, (unsigned)crew->count)};
        pthread_mutex_init(&hand->working, NULL);
        if (!thread_start(&hand->thread, "plane", work, hand, error)) {
            batch_free(hand->batch);
            crew_stop(crew);
            return NULL;
        }
    }
    return crew;
}

void crew_stop(struct crew *crew)
{
    if (!crew)
        return;
    pthread_mutex_lock(&crew->lock);
    crew->stopping = true;
    pthread_cond_broadcast(&crew->called);
    pthread_mutex_unlock(&crew->lock);
    wakeup_signal(crew->plane->outlets.wakeup);
    for (size_t i = 0; i < crew->count; i++) {
        pthread_join(crew->hands[i].thread, NULL);
        pthread_mutex_destroy(&crew->hands[i].working);
        batch_free(crew->hands[i].batch);
    }
    pthread_cond_destroy(&crew->called);
    pthread_mutex_destroy(&crew->lock);
    pthread_mutex_destroy(&crew->gate);
    free(crew);
}

void crew_pause(struct crew *crew)
{
    pthread_mutex_lock(&crew->gate);
    crew->pausing = true;
    for (size_t i = 0; i < crew->count; i++)
        pthread_mutex_lock(&crew->hands[i].working);
}

void crew_resume(struct crew *crew)
{
    for (size_t i = 0; i < crew->count; i++)
        pthread_mutex_unlock(&crew->hands[i].working);
    crew->pausing = false;
    pthread_mutex_unlock(&crew->gate);
}
