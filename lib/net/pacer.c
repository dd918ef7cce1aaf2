#include "lib/net/pacer.h"

#include <stdlib.h>
#include <sys/queue.h>

#include "lib/base/clock.h"
#include "lib/base/memory.h"
#include "lib/net/send_rate.h"
#include "lib/os/socket.h"
#include "lib/os/thread.h"

#define TICK_MS 20
#define ROUND_LEAST_US 50000
/* TCP sends and acknowledges packets in pairs, so a few streams queue this much at any rate. */
#define BURST 9000
/* The round trip of a lone packet, such as a receiver's reply, may include this wait. */
#define ACK_DELAY_US 40000
/* A socket holds this much of its rate unsent: more would only delay what is written next. */
#define UNSENT_MS 100
#define UNSENT_LEAST ((uint64_t)32 << 10)

struct paced_socket {
    LIST_ENTRY(paced_socket) link;
    struct path *path;
    int fd;
    uint64_t delivered; /* at the end of the last round */
    uint64_t rate, unsent_max;
};

/* The sockets to one address. */
struct path {
    LIST_ENTRY(path) link;
    LIST_HEAD(, paced_socket) sockets;
    struct address address;
    struct send_rate limit;
    int64_t round_began_us, rtt_us, least_rtt_us;
    struct pacer_view view;
    uint64_t share, unsent_max; /* for each socket */
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, path) paths;
static bool running;

static int64_t least_known(int64_t a, int64_t b)
{
    return a && (!b || a < b) ? a : b;
}

/* Returns how many sockets have a backlog. Of their round trips the shortest counts: the others
 * include the peer's delay in acknowledging, or are out of date. */
static size_t measure(struct path *path, struct send_round *round)
{
    size_t busy = 0;
    uint64_t bytes = 0;
    int64_t rtt_us = 0;
    struct paced_socket *socket;
    LIST_FOREACH (socket, &path->sockets, link) {
        struct socket_flow flow = socket_flow(socket->fd);
        busy += flow.backlog;
        path->least_rtt_us = least_known(path->least_rtt_us, flow.least_rtt_us);
        if (flow.delivered <= socket->delivered)
            continue;
        bytes += flow.delivered - socket->delivered;
        socket->delivered = flow.delivered;
        rtt_us = least_known(rtt_us, flow.rtt_us);
    }
    path->rtt_us = rtt_us ? rtt_us : path->rtt_us;
    round->rate = (uint64_t)((double)bytes * 1e6 / (double)round->length_us);
    int64_t burst_us = BURST * round->length_us / (int64_t)(bytes > BURST ? bytes : BURST);
    round->queue_us = path->rtt_us - path->least_rtt_us - burst_us;
    round->backlog = busy && bytes;
    return busy;
}

static void apply_limits(struct paced_socket *socket)
{
    const struct path *path = socket->path;
    if (socket->rate != path->share)
        socket_limit_rate(socket->fd, path->share, path->rtt_us);
    if (socket->unsent_max != path->unsent_max)
        socket_limit_unsent(socket->fd, path->unsent_max);
    socket->rate = path->share;
    socket->unsent_max = path->unsent_max;
}

/* A power of two, so that it seldom changes. */
static uint64_t unsent_for(uint64_t rate)
{
    uint64_t size = UNSENT_LEAST;
    while (size < SOCKET_UNSENT_MAX && size < rate * UNSENT_MS / 1000)
        size *= 2;
    return size;
}

static void end_round(struct path *path, int64_t now_us)
{
    struct send_round round = {.length_us = now_us - path->round_began_us};
    size_t busy = measure(path, &round);
    path->round_began_us = now_us;
    bool held_back = path->limit.rate && path->limit.rate < round.rate + round.rate / 4;
    int64_t queue_us = round.rate ? path->rtt_us - path->least_rtt_us : 0;
    if (held_back || queue_us >= SEND_RATE_FULL_US)
        path->view.last_full = now_us / 1000;
    if (held_back || queue_us >= SEND_RATE_FULL_US + (busy ? 0 : ACK_DELAY_US))
        path->view.last_surely_full = now_us / 1000;
    send_rate_update(&path->limit, &round);
    if (round.backlog) {
        path->share = path->limit.rate / busy;
        path->unsent_max = unsent_for(round.rate / busy);
    } else if (!path->limit.rate) {
        path->share = 0;
    }
    struct paced_socket *socket;
    LIST_FOREACH (socket, &path->sockets, link)
        apply_limits(socket);
}

static void *run(void *unused)
{
    for (bool go_on = true; go_on;) {
        clock_sleep_ms(TICK_MS);
        pthread_mutex_lock(&lock);
        struct path *path;
        LIST_FOREACH (path, &paths, link) {
            int64_t now_us = clock_ns() / 1000, length_us = now_us - path->round_began_us;
            if (length_us >= ROUND_LEAST_US && length_us >= path->rtt_us)
                end_round(path, now_us);
        }
        go_on = running = !LIST_EMPTY(&paths);
        pthread_mutex_unlock(&lock);
    }
    return unused;
}

static struct path *find_path(const struct address *address)
{
    struct path *path = LIST_FIRST(&paths);
    while (path && !address_equal(&path->address, address))
        path = LIST_NEXT(path, link);
    return path;
}

static struct path *new_path(const struct address *address)
{
    struct path *path = memory_zeroed(sizeof *path);
    path->address = *address;
    path->unsent_max = SOCKET_UNSENT_MAX;
    path->round_began_us = clock_ns() / 1000;
    LIST_INSERT_HEAD(&paths, path, link);
    return path;
}

struct paced_socket *pacer_add(int fd)
{
    struct sockaddr_storage peer;
    struct address address;
    if (getpeername(fd, (struct sockaddr *)&peer, &(socklen_t){sizeof peer}) < 0 ||
        !address_from_socket((struct sockaddr *)&peer, &address, &(uint16_t){0}))
        return NULL;
    struct paced_socket *socket = memory_zeroed(sizeof *socket);
    socket->fd = fd;
    socket->unsent_max = SOCKET_UNSENT_MAX;
    pthread_mutex_lock(&lock);
    struct path *path = find_path(&address);
    socket->path = path ? path : new_path(&address);
    LIST_INSERT_HEAD(&socket->path->sockets, socket, link);
    socket->path->view.sockets++;
    apply_limits(socket);
    /* Without the thread the streams still work, and the next one tries again. */
    running = running || thread_start(NULL, "pacer", run, NULL, &(struct error){0});
    pthread_mutex_unlock(&lock);
    return socket;
}

void pacer_remove(struct paced_socket *socket)
{
    if (!socket)
        return;
    struct path *path = socket->path;
    pthread_mutex_lock(&lock);
    LIST_REMOVE(socket, link);
    if (!--path->view.sockets) {
        LIST_REMOVE(path, link);
        free(path);
    }
    pthread_mutex_unlock(&lock);
    free(socket);
}

struct pacer_view pacer_view(const struct address *address)
{
    pthread_mutex_lock(&lock);
    const struct path *path = find_path(address);
    struct pacer_view view = path ? path->view : (struct pacer_view){0};
    pthread_mutex_unlock(&lock);
    return view;
}
