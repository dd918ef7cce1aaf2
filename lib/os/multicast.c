#include "lib/os/socket.h"

#include <errno.h>
#include <netinet/in.h>
#include <string.h>
#include <unistd.h>

/* RFC 3542's in6_pktinfo, which glibc hides. */
struct arrival6 {
    struct in6_addr address;
    unsigned index;
};

static bool join_ipv4(int fd, const struct address *group, unsigned index,
                      const struct address *source)
{
    struct group_req join = {.gr_interface = index};
    struct sockaddr_storage address;
    address_to_socket(group, 0, 0, &address);
    join.gr_group = address;
    struct ip_mreqn way_out = {.imr_ifindex = (int)index};
    memcpy(&way_out.imr_address, source->bytes, sizeof way_out.imr_address);
    return socket_set_option(fd, IPPROTO_IP, IP_PKTINFO, 1) &&
           setsockopt(fd, IPPROTO_IP, MCAST_JOIN_GROUP, &join, sizeof join) == 0 &&
           setsockopt(fd, IPPROTO_IP, IP_MULTICAST_IF, &way_out, sizeof way_out) == 0;
}

/* For a link-local group the kernel picks a link-local source by itself. */
static bool join_ipv6(int fd, const struct address *group, unsigned index)
{
    struct ipv6_mreq join = {.ipv6mr_interface = index};
    memcpy(&join.ipv6mr_multiaddr, group->bytes, sizeof join.ipv6mr_multiaddr);
    return socket_set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 1) &&
           socket_set_option(fd, IPPROTO_IPV6, IPV6_RECVPKTINFO, 1) &&
           socket_set_option(fd, IPPROTO_IPV6, IPV6_MULTICAST_IF, (int)index) &&
           setsockopt(fd, IPPROTO_IPV6, IPV6_JOIN_GROUP, &join, sizeof join) == 0;
}

/* It is bound to no address, as Darwin would send from that of the group. The defaults do the rest:
 * a hop limit of 1, and a copy for this machine's other sockets. */
int socket_open_multicast(const struct address *group, uint16_t port, unsigned index,
                          const struct address *source)
{
    struct sockaddr_storage local;
    socklen_t size = address_to_socket(&(struct address){.family = group->family}, port, 0, &local);
    int fd = socket_open(group->family, SOCK_DGRAM);
    if (fd < 0)
        return -1;
    if (socket_set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1) &&
        socket_set_option(fd, SOL_SOCKET, SO_REUSEPORT, 1) && socket_bind_interface(fd, index) &&
        (group->family == AF_INET ? join_ipv4(fd, group, index, source)
                                  : join_ipv6(fd, group, index)) &&
        bind(fd, (struct sockaddr *)&local, size) == 0)
        return fd;
    int cause = errno;
    close(fd);
    errno = cause;
    return -1;
}

static bool has_arrived(struct msghdr *packet, const struct address *group, unsigned index)
{
    /* It is the only control message that was asked for. */
    struct cmsghdr *control = CMSG_FIRSTHDR(packet);
    if (control && control->cmsg_level == IPPROTO_IP && control->cmsg_type == IP_PKTINFO) {
        struct in_pktinfo info;
        memcpy(&info, CMSG_DATA(control), sizeof info);
        return (unsigned)info.ipi_ifindex == index &&
               memcmp(&info.ipi_addr, group->bytes, sizeof info.ipi_addr) == 0;
    }
    if (control && control->cmsg_level == IPPROTO_IPV6 && control->cmsg_type == IPV6_PKTINFO) {
        struct arrival6 info;
        memcpy(&info, CMSG_DATA(control), sizeof info);
        return info.index == index && memcmp(&info.address, group->bytes, sizeof info.address) == 0;
    }
    return false;
}

size_t socket_receive_multicast(int fd, const struct address *group, unsigned index, void *out,
                                size_t size, struct address *sender)
{
    union {
        struct cmsghdr aligned;
        char bytes[128];
    } control;
    struct sockaddr_storage from = {0};
    struct msghdr packet = {.msg_name = &from,
                            .msg_namelen = sizeof from,
                            .msg_iov = &(struct iovec){out, size},
                            .msg_iovlen = 1,
                            .msg_control = control.bytes,
                            .msg_controllen = sizeof control.bytes};
    ssize_t got = recvmsg(fd, &packet, 0);
    bool ok = got > 0 && has_arrived(&packet, group, index) &&
              address_from_socket((struct sockaddr *)&from, sender, NULL);
    return ok ? (size_t)got : 0;
}
