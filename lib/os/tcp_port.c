#include "lib/os/tcp_port.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include "lib/os/socket.h"

#define BACKLOG 128
/* Above those that Linux hands out unasked. With it the rules are the same at each start. */
#define USUAL_DIAL_PORT 61183
#define UNSENT_MAX (32 * 1024) /* in the kernel, where no packet can overtake another */
#define SEGMENT_MAX 1220       /* fits a path of 1,280 bytes that sends no ICMP */

static int fail(int fd)
{
    int cause = errno;
    close(fd);
    errno = cause;
    return -1;
}

static int open_bound(int family, uint16_t number, int sharing)
{
    struct sockaddr_storage any;
    socklen_t size = address_to_socket(&(struct address){.family = family}, number, 0, &any);
    int fd = socket_open(family, SOCK_STREAM);
    if (fd < 0)
        return -1;
    if (family == AF_INET6)
        socket_set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0);
    socket_set_option(fd, SOL_SOCKET, sharing, 1);
    socket_set_option(fd, IPPROTO_TCP, TCP_MAXSEG, SEGMENT_MAX);
    return bind(fd, (struct sockaddr *)&any, size) == 0 ? fd : fail(fd);
}

static int open_for_both(uint16_t number, int sharing)
{
    int fd = open_bound(AF_INET6, number, sharing);
    return fd < 0 && errno == EAFNOSUPPORT ? open_bound(AF_INET, number, sharing) : fd;
}

int tcp_port_listen(uint16_t number)
{
    int fd = open_for_both(number, SO_REUSEADDR);
    return fd < 0 || listen(fd, BACKLOG) == 0 ? fd : fail(fd);
}

int tcp_port_reserve(uint16_t *number)
{
    struct sockaddr_storage own;
    int fd = open_for_both(USUAL_DIAL_PORT, SO_REUSEPORT);
    if (fd < 0)
        fd = open_for_both(0, SO_REUSEPORT);
    if (fd < 0)
        return -1;
    if (getsockname(fd, (struct sockaddr *)&own, &(socklen_t){sizeof own}) < 0)
        return fail(fd);
    address_from_socket((struct sockaddr *)&own, &(struct address){0}, number);
    return fd;
}

/* Closing resets the connection, so that the same two ports can be used again at once. */
static void tune(int fd)
{
    socket_set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    socket_set_option(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, UNSENT_MAX);
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1}, sizeof(struct linger));
}

static bool choose_interface(int fd, const struct udp_path *path)
{
    int index = udp_interface_for(&path->remote, path->index);
    if (index < 0)
        errno = ENETUNREACH;
    return !index || (index > 0 && socket_bind_interface(fd, (unsigned)index));
}

int tcp_port_dial(uint16_t from, const struct udp_path *to)
{
    struct sockaddr_storage remote;
    socklen_t size = address_to_socket(&to->remote, to->port, to->index, &remote);
    int fd = open_bound(to->remote.family, from, SO_REUSEPORT);
    if (fd < 0)
        return -1;
    tune(fd);
    bool started = choose_interface(fd, to) &&
                   (connect(fd, (struct sockaddr *)&remote, size) == 0 || errno == EINPROGRESS);
    return started ? fd : fail(fd);
}

int tcp_port_accept(int listener, struct udp_path *from)
{
    struct sockaddr_storage remote;
    int fd = socket_accept(listener, &remote);
    if (fd < 0)
        return -1;
    *from = (struct udp_path){0};
    address_from_socket((struct sockaddr *)&remote, &from->remote, &from->port);
    tune(fd);
    /* The kernel has bound such a connection to its interface already. */
    if (from->remote.family == AF_INET6 && address_is_link_local(&from->remote)) {
        from->index = ((struct sockaddr_in6 *)&remote)->sin6_scope_id;
        return fd;
    }
    return choose_interface(fd, from) ? fd : fail(fd);
}
