#include "services/gateway/listeners.h"

#include <errno.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <unistd.h>

#include "lib/base/log.h"
#include "lib/base/memory.h"
#include "lib/base/text.h"
#include "lib/os/socket.h"

#define RETRY_MS 250
#define ACCEPTS_AT_ONCE 32

struct listener {
    TAILQ_ENTRY(listener) link;
    struct listeners *all;
    unsigned index;
    struct address address; /* family 0 for every address of the interface */
    char interface[LIMIT_INTERFACE + 1];
    enum wire wire;
    int fd;      /* -1 while it cannot be opened */
    int problem; /* an errno */
    bool wanted;
};

struct listeners {
    TAILQ_HEAD(, listener) each;
    struct loop *loop;
    listeners_fn *fn;
    void *context;
    uint16_t port;
    struct log_limit failures;
};

/* With no address it takes both families, so that addresses may come and go. With index 0 it only
 * binds, to see whether the port is free. */
static int bind_port(struct address local, uint16_t port, unsigned index)
{
    bool any = !local.family;
    int fd = socket_open(local.family = any ? AF_INET6 : local.family, SOCK_STREAM);
    if (fd < 0 && any && errno == EAFNOSUPPORT)
        fd = socket_open(local.family = AF_INET, SOCK_STREAM);
    if (fd >= 0)
        socket_start_unpaced(fd);
    struct sockaddr_storage address;
    socklen_t size = address_to_socket(&local, port, index, &address);
    if (fd < 0 ||
        (socket_set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1) &&
         (local.family == AF_INET || socket_set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0)) &&
         (!index || socket_bind_interface(fd, index)) &&
         bind(fd, (struct sockaddr *)&address, size) == 0 &&
         (!index || listen(fd, SOMAXCONN) == 0)))
        return fd;
    int cause = errno;
    close(fd);
    errno = cause;
    return -1;
}

static bool accept_one(struct listener *listener)
{
    struct sockaddr_storage remote = {0}, local = {0};
    struct conn_info info = {.index = listener->index};
    int fd = socket_accept(listener->fd, &remote);
    if (fd < 0)
        return false;
    socket_pace_if_far(fd);
    if (getsockname(fd, (struct sockaddr *)&local, &(socklen_t){sizeof local}) == 0 &&
        address_from_socket((struct sockaddr *)&local, &info.local, &info.port) &&
        address_from_socket((struct sockaddr *)&remote, &info.remote, NULL)) {
        info.unproven = !socket_proves_arrival(info.index, &info.local);
        listener->all->fn(listener->all->context, fd, &info);
    } else {
        close(fd);
    }
    return true;
}

static void resume(void *context);

static void on_readable(void *context)
{
    struct listener *listener = context;
    size_t accepted = 0;
    while (accepted < ACCEPTS_AT_ONCE && accept_one(listener))
        accepted++;
    if (accepted || (errno != EMFILE && errno != ENFILE && errno != ENOBUFS && errno != ENOMEM))
        return;
    /* The connection stays queued, so watching on would spin. */
    if (log_allow(&listener->all->failures))
        log_error("cannot accept on %s: %s", listener->interface, strerror(errno));
    loop_unwatch(listener->all->loop, listener->fd);
    loop_after(listener->all->loop, RETRY_MS, resume, listener);
}

static void resume(void *context)
{
    struct listener *listener = context;
    struct listeners *all = listener->all;
    if (listener->fd < 0)
        listener->fd = bind_port(listener->address, all->port, listener->index);
    int problem = listener->fd < 0 ? errno : 0;
    if (problem && problem != listener->problem)
        log_error("cannot listen on port %u of %s: %s; see `[node] port`", all->port,
                  listener->interface, strerror(problem));
    listener->problem = problem;
    if (problem) {
        loop_after(all->loop, RETRY_MS, resume, listener);
        return;
    }
    log_debug("listening on port %u of %s", all->port, listener->interface);
    loop_watch(all->loop, listener->fd, on_readable, listener);
}

static void shut(struct listener *listener)
{
    loop_cancel(listener->all->loop, resume, listener);
    if (listener->fd >= 0) {
        loop_unwatch(listener->all->loop, listener->fd);
        close(listener->fd);
    }
    listener->fd = -1;
}

struct listeners *listeners_new(struct loop *loop, listeners_fn *fn, void *context)
{
    struct listeners *all = memory_zeroed(sizeof *all);
    TAILQ_INIT(&all->each);
    all->loop = loop;
    all->fn = fn;
    all->context = context;
    return all;
}

void listeners_free(struct listeners *listeners)
{
    listeners_follow(listeners, &(struct msg_view){0});
    free(listeners);
}

bool listeners_set_port(struct listeners *listeners, uint16_t port, struct error *error)
{
    if (port == listeners->port)
        return true;
    /* A socket on no interface collides with a listener on any, whatever links there are now. */
    int probe = bind_port((struct address){0}, port, 0);
    /* But on Darwin not with one on an address, so another node is sought on the loopback's. */
    if (probe >= 0 && !socket_listeners_filter()) {
        close(probe);
        probe = bind_port((struct address){AF_INET, {127, 0, 0, 1}}, port, 0);
        if (probe < 0 && errno == EADDRNOTAVAIL)
            probe = bind_port((struct address){0}, port, 0);
    }
    if (probe < 0 && errno == EADDRINUSE)
        return error_set(error, FAULT_FAILED,
                         "port %u is already in use (by iperf3, or another node?); stop that "
                         "program, or set another `[node] port` in the config",
                         port);
    if (probe < 0)
        return error_system(error, "cannot listen on port %u, the config's `[node] port`", port);
    close(probe);
    listeners->port = port;
    for (struct listener *each = TAILQ_FIRST(&listeners->each); each;
         each = TAILQ_NEXT(each, link)) {
        shut(each);
        resume(each);
    }
    return true;
}

static void want(struct listeners *all, const struct msg_link *link, struct address address)
{
    struct listener *listener = TAILQ_FIRST(&all->each);
    while (listener &&
           (listener->index != link->index || !address_equal(&listener->address, &address)))
        listener = TAILQ_NEXT(listener, link);
    bool is_new = !listener;
    if (is_new) {
        listener = memory_zeroed(sizeof *listener);
        *listener = (struct listener){
            .all = all, .index = (unsigned)link->index, .address = address, .fd = -1};
        TAILQ_INSERT_TAIL(&all->each, listener, link);
    }
    text_copy(listener->interface, sizeof listener->interface, link->interface);
    listener->wire = wire_parse(link->kind);
    listener->wanted = true;
    if (is_new)
        resume(listener);
}

/* Linux hands a listener only what arrives on its interface, so one with no address is enough. A
 * system that does not needs one for each of the link's addresses. */
static void want_link(struct listeners *all, const struct msg_link *link)
{
    if (socket_listeners_filter()) {
        want(all, link, (struct address){0});
        return;
    }
    for (size_t i = 0; i < link->addresses.count; i++) {
        struct subnet own;
        if (address_parse_subnet(link->addresses.items[i], &own))
            want(all, link, own.address);
    }
}

void listeners_follow(struct listeners *listeners, const struct msg_view *view)
{
    /* An unknown link has a listener so that the log can tell why its callers get no answer. */
    for (size_t i = 0; i < view->links.count; i++) {
        if (view->links.items[i].index && wire_parse(view->links.items[i].kind) != WIRE_IGNORE)
            want_link(listeners, &view->links.items[i]);
    }
    for (struct listener *each = TAILQ_FIRST(&listeners->each), *next; each; each = next) {
        next = TAILQ_NEXT(each, link);
        if (each->wanted) {
            each->wanted = false;
        } else {
            shut(each);
            TAILQ_REMOVE(&listeners->each, each, link);
            free(each);
        }
    }
}

void listeners_describe(const struct listeners *listeners, struct msg_gateway_state *out,
                        struct arena *arena)
{
    out->port = listeners->port;
    out->listeners.items = arena_alloc(arena, LIMIT_LINKS * sizeof *out->listeners.items);
    for (const struct listener *each = TAILQ_FIRST(&listeners->each); each;
         each = TAILQ_NEXT(each, link)) {
        /* An interface has one entry, however many sockets. */
        struct msg_listener *entry = out->listeners.items, *end = entry + out->listeners.count;
        while (entry < end && entry->index != each->index)
            entry++;
        if (entry == end) {
            *entry = (struct msg_listener){each->interface, each->index, wire_name(each->wire), ""};
            out->listeners.count++;
        }
        if (each->problem)
            entry->problem = arena_text(arena, strerror(each->problem));
    }
}
