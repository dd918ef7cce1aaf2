/* The route socket reports addresses and flags, but neither a lost carrier nor an IPv6 address that
 * has become usable. The kernel's event socket reports those. A kqueue makes them one descriptor.
 */
#include "lib/os/links.h"

#include <errno.h>
#include <fcntl.h>
#include <net/net_kev.h>
#include <net/route.h>
#include <sys/event.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "lib/base/memory.h"

#define CLEAR_MAX 4096 /* messages dropped in one turn of the loop */

/* Of sys/sys_domain.h and sys/kern_event.h, which not every SDK has. */
#define PROTOCOL_EVENTS 1
#define VENDOR_APPLE 1
#define CLASS_NETWORK 1
struct event_filter {
    uint32_t vendor, class, subclass;
};
#define SET_FILTER _IOW('e', 2, struct event_filter)

union message {
    struct rt_msghdr route;
    struct {
        uint32_t size, vendor, class, subclass, id, code;
    } event;
};

static bool route_matters(const union message *message)
{
    int type = message->route.rtm_type;
    return type == RTM_IFINFO || type == RTM_NEWADDR || type == RTM_DELADDR;
}

/* Wi-Fi reports its quality and its neighbours all the time. */
static bool event_matters(const union message *message)
{
    uint32_t code = message->event.code;
    if (message->event.subclass == KEV_INET6_SUBCLASS)
        return code == KEV_INET6_NEW_USER_ADDR || code == KEV_INET6_NEW_LL_ADDR;
    return message->event.subclass == KEV_DL_SUBCLASS &&
           (code == KEV_DL_LINK_ON || code == KEV_DL_LINK_OFF || code == KEV_DL_SIFFLAGS ||
            code == KEV_DL_IF_ATTACHED || code == KEV_DL_IF_DETACHED);
}

static bool add_socket(int queue, int fd, bool is_events)
{
    struct kevent change;
    EV_SET(&change, fd, EVFILT_READ, EV_ADD, 0, 0, (void *)(uintptr_t)is_events);
    return fd >= 0 && fcntl(fd, F_SETFD, FD_CLOEXEC) == 0 && fcntl(fd, F_SETFL, O_NONBLOCK) == 0 &&
           kevent(queue, &change, 1, NULL, 0, NULL) == 0;
}

int links_watch_open(struct error *error)
{
    int queue = kqueue(), routes = socket(PF_ROUTE, SOCK_RAW, 0),
        events = socket(PF_SYSTEM, SOCK_RAW, PROTOCOL_EVENTS);
    if (queue >= 0 && add_socket(queue, routes, false) && add_socket(queue, events, true) &&
        ioctl(events, SET_FILTER, &(struct event_filter){VENDOR_APPLE, CLASS_NETWORK, 0}) == 0)
        return queue;
    error_system(error, "cannot watch the network interfaces");
    const int opened[] = {queue, routes, events};
    for (size_t i = 0; i < COUNT_OF(opened); i++) {
        if (opened[i] >= 0)
            close(opened[i]);
    }
    return -1;
}

/* Each read takes one message, and drops what does not fit. A socket that is full loses messages
 * without a sign, so a long backlog counts as a change. */
static bool drain(int fd, bool (*matters)(const union message *))
{
    const int backlog = 16;
    bool changed = false;
    for (int count = 0; count < CLEAR_MAX; count++) {
        union message message = {0};
        if (recv(fd, &message, sizeof message, 0) < 0)
            return changed || errno != EAGAIN;
        changed = changed || count >= backlog || matters(&message);
    }
    return changed;
}

bool links_watch_clear(int watch)
{
    struct kevent ready[2];
    int count = kevent(watch, NULL, 0, ready, COUNT_OF(ready), &(struct timespec){0});
    if (count < 0) /* it is the bare route socket of routes_watch */
        return drain(watch, route_matters);
    bool changed = false;
    for (int i = 0; i < count; i++)
        changed |= drain((int)ready[i].ident, ready[i].udata ? event_matters : route_matters);
    return changed;
}
