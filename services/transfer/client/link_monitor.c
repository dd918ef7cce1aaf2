#include "services/transfer/client/link_monitor.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

#include "lib/os/socket.h"

#define QUIET_MS 500
#define PROBE_MS 300
#define RTT_MAX_MS 3000
#define RTT_LEAST_MS 200 /* a shorter one is lost in the time between checks */

void link_monitor_start(struct link_monitor *monitor, int64_t rtt_ms, int64_t now)
{
    *monitor = (struct link_monitor){.alive = now, .rtt_ms = rtt_ms};
}

void link_monitor_stop(struct link_monitor *monitor)
{
    while (monitor->count)
        close(monitor->probes[--monitor->count]);
    monitor->first_probe = monitor->last_probe = 0;
}

/* A refusal crosses the wire too. */
static bool is_answered(int fd)
{
    int failure = 0;
    struct pollfd probe = {.fd = fd, .events = POLLOUT};
    if (poll(&probe, 1, 0) <= 0)
        return false;
    getsockopt(fd, SOL_SOCKET, SO_ERROR, &failure, &(socklen_t){sizeof failure});
    return failure == ECONNREFUSED || (!failure && !(probe.revents & POLLHUP));
}

bool link_monitor_check(struct link_monitor *monitor, const struct control_target *target,
                        uint64_t progress, int64_t now, int64_t patience_ms)
{
    bool alive = progress != monitor->progress;
    for (size_t i = 0; i < monitor->count; i++)
        alive = alive || is_answered(monitor->probes[i]);
    if (alive) {
        /* Another job may be filling the wire, which shows as answers that take ever longer. */
        if (monitor->first_probe)
            monitor->rtt_ms = now - monitor->first_probe;
        link_monitor_stop(monitor);
        monitor->progress = progress;
        monitor->alive = now;
    }
    if (now - monitor->alive < QUIET_MS)
        return true;
    if (!monitor->first_probe)
        monitor->first_probe = now;
    if (now - monitor->last_probe >= PROBE_MS && monitor->count < LINK_MONITOR_PROBES) {
        int fd = socket_connect(&target->address, target->port, target->index);
        if (fd >= 0)
            monitor->probes[monitor->count++] = fd;
        monitor->last_probe = now;
    }
    /* Counted from the first probe, so that a pause of our own is not held against the wire. */
    int64_t rtt_ms = monitor->rtt_ms < RTT_MAX_MS ? monitor->rtt_ms : RTT_MAX_MS;
    return now - monitor->first_probe <
           patience_ms - QUIET_MS + (rtt_ms < RTT_LEAST_MS ? 0 : 3 * rtt_ms);
}
