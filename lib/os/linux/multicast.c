#include "lib/os/multicast.h"

#include <errno.h>
#include <netinet/in.h>
#include <string.h>
#include <unistd.h>

#include "lib/os/socket.h"

static bool join_ipv4(int fd, const struct address *group, unsigned index,
                      const struct address *source)
{
    struct ip_mreqn request = {.imr_ifindex = (int)index};
    memcpy(&request.imr_multiaddr, group->bytes, sizeof request.imr_multiaddr);
    memcpy(&request.imr_address, source->bytes, sizeof request.imr_address);
    return setsockopt(fd, IPPROTO_IP, IP_ADD_MEMBERSHIP, &request, sizeof request) == 0 &&
           setsockopt(fd, IPPROTO_IP, IP_MULTICAST_IF, &request, sizeof request) == 0;
}

/* For a link-local group the kernel picks a link-local source by itself. */
static bool join_ipv6(int fd, const struct address *group, unsigned index)
{
    struct ipv6_mreq request = {.ipv6mr_interface = index};
    memcpy(&request.ipv6mr_multiaddr, group->bytes, sizeof request.ipv6mr_multiaddr);
    return setsockopt(fd, IPPROTO_IPV6, IPV6_JOIN_GROUP, &request, sizeof request) == 0;
}

/* The defaults do the rest: a hop limit of 1, and a copy for this machine's other sockets. */
int multicast_open(const struct address *group, uint16_t port, unsigned index,
                   const struct address *source)
{
    struct sockaddr_storage local;
    socklen_t size = address_to_socket(group, port, index, &local);
    int fd = socket(group->family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -1;
    if (setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
        socket_bind_interface(fd, index) && bind(fd, (struct sockaddr *)&local, size) == 0 &&
        (group->family == AF_INET ? join_ipv4(fd, group, index, source)
                                  : join_ipv6(fd, group, index)))
        return fd;
    int cause = errno;
    close(fd);
    errno = cause;
    return -1;
}
