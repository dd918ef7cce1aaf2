/* One socket for both families and one datagram to a call, with RFC 3542's packet information. */
#include "lib/os/udp.h"

#include <errno.h>
#include <netinet/in.h>
#include <stdalign.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#include "lib/os/posix/udp_egress.h"
#include "lib/os/socket.h"

#define ECN_MASK 3
#define UNREAD_MAX (8 << 20)
#define BUFFER_MIN (128 << 10) /* Darwin sends no datagram that is larger than the buffer */

struct control {
    alignas(struct cmsghdr) uint8_t bytes[128];
};

/* struct in6_pktinfo (RFC 3542 6.1), which glibc hides from a portable program. */
struct packet_info {
    struct in6_addr address;
    unsigned index;
};

static udp_egress_fn *choose_egress;

void udp_egress_set(udp_egress_fn *choose)
{
    choose_egress = choose;
}

/* Darwin refuses a size over the machine's limit. */
static void set_buffer(int fd, int name, size_t bytes)
{
    bytes = bytes < BUFFER_MIN ? BUFFER_MIN : bytes;
    while (bytes >= BUFFER_MIN && !socket_set_option(fd, SOL_SOCKET, name, (int)bytes))
        bytes /= 2;
}

bool udp_open(struct udp_port *port, uint16_t number, size_t readers, struct error *error)
{
    (void)readers;
    *port = (struct udp_port){.family = AF_INET6, .number = number};
    struct sockaddr_storage any;
    socklen_t size = address_to_socket(&(struct address){.family = AF_INET6}, number, 0, &any);
    int fd = socket_open(AF_INET6, SOCK_DGRAM);
    if (fd >= 0 && socket_set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0) &&
        socket_set_option(fd, IPPROTO_IPV6, IPV6_RECVPKTINFO, 1) &&
        bind(fd, (struct sockaddr *)&any, size) == 0) {
        set_buffer(fd, SO_RCVBUF, UNREAD_MAX);
        socket_set_option(fd, IPPROTO_IPV6, IPV6_RECVTCLASS, 1);
        socket_set_option(fd, IPPROTO_IP, IP_RECVTOS, 1);
        port->sockets[port->socket_count++] = fd;
        return true;
    }
    error_system(error, "cannot listen on UDP port %u", number);
    if (fd >= 0)
        close(fd);
    return error_because(error, error->number == EADDRINUSE ? CAUSE_IN_USE : error->cause);
}

void udp_close(struct udp_port *port)
{
    while (port->socket_count)
        close(port->sockets[--port->socket_count]);
}

/* A second socket on the port would take a share of what arrives. */
int udp_open_sender(const struct udp_port *port)
{
    (void)port;
    return -1;
}

/* Darwin gives IPv6's traffic class for IPv4 too. Other systems give one byte. */
static void read_ecn(const struct cmsghdr *item, uint8_t *ecn)
{
    int traffic_class;
    if (item->cmsg_level == IPPROTO_IPV6 && item->cmsg_type == IPV6_TCLASS) {
        memcpy(&traffic_class, CMSG_DATA(item), sizeof traffic_class);
        *ecn = traffic_class & ECN_MASK;
    } else if (item->cmsg_level == IPPROTO_IP &&
               (item->cmsg_type == IP_TOS || item->cmsg_type == IP_RECVTOS)) {
        *ecn = *CMSG_DATA(item) & ECN_MASK;
    }
}

/* IPv4 comes with IPv6's packet information too, as a mapped address. */
static bool receive_one(int fd, uint8_t *slot, struct udp_received *out)
{
    struct sockaddr_in6 source;
    struct control control;
    struct msghdr header = {.msg_name = &source,
                            .msg_namelen = sizeof source,
                            .msg_iov = &(struct iovec){slot, UDP_SLOT_SIZE},
                            .msg_iovlen = 1,
                            .msg_control = &control,
                            .msg_controllen = sizeof control};
    ssize_t size = recvmsg(fd, &header, 0);
    if (size < 0)
        return false;
    *out = (struct udp_received){.batch = {slot, (size_t)size, (size_t)size}};
    address_from_socket(header.msg_name, &out->path.remote, &out->path.port);
    for (struct cmsghdr *item = CMSG_FIRSTHDR(&header); item; item = CMSG_NXTHDR(&header, item)) {
        struct packet_info info;
        read_ecn(item, &out->path.ecn);
        if (item->cmsg_level != IPPROTO_IPV6 || item->cmsg_type != IPV6_PKTINFO)
            continue;
        memcpy(&info, CMSG_DATA(item), sizeof info);
        struct sockaddr_in6 local = {.sin6_family = AF_INET6, .sin6_addr = info.address};
        address_from_socket((struct sockaddr *)&local, &out->path.local, NULL);
        out->path.index = info.index;
    }
    return true;
}

size_t udp_receive(int fd, uint8_t *slots, struct udp_received *out, size_t count)
{
    size_t got = 0;
    while (got < count && receive_one(fd, slots + got * UDP_SLOT_SIZE, &out[got]))
        got++;
    return got;
}

static void add_control(struct msghdr *header, struct control *control, int level, int type,
                        const void *value, size_t size)
{
    struct cmsghdr item = {.cmsg_len = CMSG_LEN(size), .cmsg_level = level, .cmsg_type = type};
    memcpy(control->bytes + header->msg_controllen, &item, sizeof item);
    memcpy(control->bytes + header->msg_controllen + CMSG_LEN(0), value, size);
    header->msg_control = control;
    header->msg_controllen += CMSG_SPACE(size);
}

/* For a mapped address Darwin heeds only IPv4's packet information, and there an interface takes
 * the place of the source. So IPv4 names one only where it must. */
static void add_source(struct msghdr *header, struct control *control, const struct udp_path *path,
                       unsigned index)
{
    bool has_source = path->local.family == path->remote.family;
    if (path->remote.family == AF_INET) {
        struct in_pktinfo info = {0};
        info.ipi_ifindex = index || !address_is_link_local(&path->remote) ? index : path->index;
        if (has_source)
            memcpy(&info.ipi_spec_dst, path->local.bytes, sizeof info.ipi_spec_dst);
        if (has_source || info.ipi_ifindex)
            add_control(header, control, IPPROTO_IP, IP_PKTINFO, &info, sizeof info);
    } else if (has_source || index) {
        struct packet_info info = {.index = index ? index : path->index};
        if (has_source)
            memcpy(&info.address, path->local.bytes, sizeof info.address);
        add_control(header, control, IPPROTO_IPV6, IPV6_PKTINFO, &info, sizeof info);
    }
}

/* Darwin lets an IPv6 socket reach IPv4 only by a mapped address. */
static struct address mapped(const struct address *address)
{
    struct address out = {AF_INET6, {[10] = 0xff, 0xff}};
    memcpy(out.bytes + 12, address->bytes, 4);
    return address->family == AF_INET ? out : *address;
}

/* Without GSO, each batch is one datagram. */
size_t udp_send(const struct udp_port *port, int fd, const struct udp_path *path,
                const struct udp_batch *batches, size_t count)
{
    (void)port;
    int index = choose_egress ? choose_egress(&path->remote, path->index) : 0;
    if (index < 0) {
        errno = ENETUNREACH;
        return 0;
    }
    struct sockaddr_storage to;
    struct iovec piece;
    struct control control = {{0}};
    struct address remote = mapped(&path->remote);
    struct msghdr header = {.msg_name = &to,
                            .msg_namelen = address_to_socket(&remote, path->port, path->index, &to),
                            .msg_iov = &piece,
                            .msg_iovlen = 1};
    add_source(&header, &control, path, (unsigned)index);
    /* Systems differ in which of the two they heed for a mapped address. */
    if (path->ecn)
        add_control(&header, &control, IPPROTO_IPV6, IPV6_TCLASS, &(int){path->ecn}, sizeof(int));
    if (path->ecn && path->remote.family == AF_INET)
        add_control(&header, &control, IPPROTO_IP, IP_TOS, &(int){path->ecn}, sizeof(int));
    size_t sent = 0;
    for (; sent < count; sent++) {
        piece = (struct iovec){(void *)batches[sent].bytes, batches[sent].size};
        if (sendmsg(fd, &header, 0) < 0)
            break;
    }
    return sent;
}

/* Where this has no effect on IPv4, a probe still shows what arrives, whole or in fragments. */
void udp_forbid_fragments(int fd, bool on)
{
    socket_set_option(fd, IPPROTO_IPV6, IPV6_DONTFRAG, on);
#ifdef IP_DONTFRAG
    socket_set_option(fd, IPPROTO_IP, IP_DONTFRAG, on);
#endif
}

int udp_interface_for(const struct address *remote, unsigned index)
{
    int chosen = choose_egress ? choose_egress(remote, index) : 0;
    return chosen || !address_is_link_local(remote) ? chosen : (int)index;
}

void udp_limit_unsent(int fd, size_t bytes)
{
    set_buffer(fd, SO_SNDBUF, bytes);
}

/* Darwin hands a datagram straight to the interface's queue, and counts overruns only for the whole
 * machine. */
size_t udp_unsent(int fd)
{
    (void)fd;
    return 0;
}

uint64_t udp_overruns(const struct udp_port *port)
{
    (void)port;
    return 0;
}
