#include "lib/os/udp.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/sock_diag.h>
#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/ip.h>
#include <netinet/udp.h>
#include <stdalign.h>
#include <string.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

#include "lib/base/memory.h"

#define UNREAD_MAX (8 << 20)

struct control {
    alignas(struct cmsghdr)
        uint8_t bytes[CMSG_SPACE(sizeof(struct in6_pktinfo)) + 2 * CMSG_SPACE(sizeof(int)) +
                      CMSG_SPACE(sizeof(struct timespec))];
};

static bool set_option(int fd, int level, int name, int value)
{
    return setsockopt(fd, level, name, &value, sizeof value) == 0;
}

/* The kernel doubles what it is told. Only a privileged process may pass the machine's limit. */
static void set_buffer(int fd, int forced, int plain, size_t bytes)
{
    if (!set_option(fd, SOL_SOCKET, forced, (int)(bytes / 2)))
        set_option(fd, SOL_SOCKET, plain, (int)(bytes / 2));
}

static int bound_socket(const struct udp_port *port, bool shared)
{
    int fd = socket(port->family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -1;
    if (port->family == AF_INET6) {
        set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0);
        set_option(fd, IPPROTO_IPV6, IPV6_RECVPKTINFO, 1);
        set_option(fd, IPPROTO_IPV6, IPV6_RECVTCLASS, 1);
    } else {
        set_option(fd, IPPROTO_IP, IP_PKTINFO, 1);
    }
    /* A path narrower than a full packet costs fragments, not silence. */
    set_option(fd, IPPROTO_IP, IP_MTU_DISCOVER, IP_PMTUDISC_DONT);
    set_option(fd, IPPROTO_IP, IP_RECVTOS, 1);
    set_option(fd, IPPROTO_UDP, UDP_GRO, 1);
    set_option(fd, SOL_SOCKET, SO_REUSEPORT, shared);
    struct sockaddr_storage any;
    socklen_t size =
        address_to_socket(&(struct address){.family = port->family}, port->number, 0, &any);
    if (bind(fd, (struct sockaddr *)&any, size) == 0)
        return fd;
    int cause = errno;
    close(fd);
    errno = cause;
    return -1;
}

/* The program sees the UDP payload, and returns a socket's place in the order of binding. */
static bool steer(int fd, size_t readers)
{
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 0, 2, 0),
        BPF_STMT(BPF_ALU | BPF_MOD | BPF_K, (uint32_t)readers),
        BPF_STMT(BPF_ALU | BPF_ADD | BPF_K, 1),
        BPF_STMT(BPF_RET | BPF_A, 0),
    };
    struct sock_fprog program = {.len = COUNT_OF(steps), .filter = steps};
    return setsockopt(fd, SOL_SOCKET, SO_ATTACH_REUSEPORT_CBPF, &program, sizeof program) == 0;
}

static void add_readers(struct udp_port *port, size_t readers)
{
    set_option(port->sockets[0], SOL_SOCKET, SO_REUSEPORT, 1);
    int fd;
    while (port->socket_count <= readers && (fd = bound_socket(port, true)) >= 0)
        port->sockets[port->socket_count++] = fd;
    if (port->socket_count > 1 && steer(port->sockets[0], port->socket_count - 1))
        return;
    while (port->socket_count > 1)
        close(port->sockets[--port->socket_count]);
}

static bool has_option(int fd, int name, int expected)
{
    int value;
    return getsockopt(fd, IPPROTO_UDP, name, &value, &(socklen_t){sizeof value}) == 0 &&
           value == expected;
}

/* The first socket binds without sharing, so that a port in use is noticed. */
bool udp_open(struct udp_port *port, uint16_t number, size_t readers, struct error *error)
{
    *port = (struct udp_port){.family = AF_INET6, .number = number};
    int fd = bound_socket(port, false);
    if (fd < 0 && errno == EAFNOSUPPORT) {
        port->family = AF_INET;
        fd = bound_socket(port, false);
    }
    if (fd < 0) {
        error_system(error, "cannot listen on UDP port %u", number);
        return error_because(error, error->number == EADDRINUSE ? CAUSE_IN_USE : error->cause);
    }
    port->sockets[port->socket_count++] = fd;
    port->has_gso = has_option(fd, UDP_SEGMENT, 0);
    port->has_gro = has_option(fd, UDP_GRO, 1);
    add_readers(port, readers);
    for (size_t i = 0; i < port->socket_count; i++) {
        set_option(port->sockets[i], SOL_SOCKET, SO_TIMESTAMPNS, 1);
        set_buffer(port->sockets[i], SO_RCVBUFFORCE, SO_RCVBUF, UNREAD_MAX);
    }
    return true;
}

void udp_close(struct udp_port *port)
{
    while (port->socket_count)
        close(port->sockets[--port->socket_count]);
}

int udp_open_sender(const struct udp_port *port)
{
    int fd = port->socket_count > 1 ? bound_socket(port, true) : -1;
    if (fd >= 0)
        set_option(fd, SOL_SOCKET, SO_RCVBUF, 0); /* broadcasts reach every socket */
    return fd;
}

static void read_control(const struct cmsghdr *item, const struct timespec *now,
                         struct udp_received *out)
{
    if (item->cmsg_level == IPPROTO_IPV6 && item->cmsg_type == IPV6_PKTINFO) {
        struct in6_pktinfo info;
        memcpy(&info, CMSG_DATA(item), sizeof info);
        struct sockaddr_in6 local = {.sin6_family = AF_INET6, .sin6_addr = info.ipi6_addr};
        address_from_socket((struct sockaddr *)&local, &out->path.local, NULL);
        out->path.index = info.ipi6_ifindex;
    } else if (item->cmsg_level == IPPROTO_IP && item->cmsg_type == IP_PKTINFO) {
        struct in_pktinfo info;
        memcpy(&info, CMSG_DATA(item), sizeof info);
        struct sockaddr_in local = {.sin_family = AF_INET, .sin_addr = info.ipi_addr};
        address_from_socket((struct sockaddr *)&local, &out->path.local, NULL);
        out->path.index = (unsigned)info.ipi_ifindex;
    } else if (item->cmsg_level == IPPROTO_IP && item->cmsg_type == IP_TOS) {
        out->path.ecn = *CMSG_DATA(item) & IPTOS_ECN_MASK;
    } else if (item->cmsg_level == IPPROTO_IPV6 && item->cmsg_type == IPV6_TCLASS) {
        int traffic_class;
        memcpy(&traffic_class, CMSG_DATA(item), sizeof traffic_class);
        out->path.ecn = traffic_class & IPTOS_ECN_MASK;
    } else if (item->cmsg_level == IPPROTO_UDP && item->cmsg_type == UDP_GRO) {
        int step;
        memcpy(&step, CMSG_DATA(item), sizeof step);
        if (step > 0)
            out->batch.step = (size_t)step;
    } else if (item->cmsg_level == SOL_SOCKET && item->cmsg_type == SCM_TIMESTAMPNS) {
        struct timespec then;
        memcpy(&then, CMSG_DATA(item), sizeof then);
        int64_t waited = (now->tv_sec - then.tv_sec) * INT64_C(1000000000);
        waited += now->tv_nsec - then.tv_nsec;
        /* The stamp is a date, and dates jump. */
        out->waited_ns = waited > 0 && waited < 1000000000 ? waited : 0;
    }
}

size_t udp_receive(int fd, uint8_t *slots, struct udp_received *out, size_t count)
{
    struct mmsghdr messages[UDP_BATCHES_MAX];
    struct iovec spaces[UDP_BATCHES_MAX];
    struct sockaddr_in6 sources[UDP_BATCHES_MAX];
    struct control controls[UDP_BATCHES_MAX];
    for (size_t i = 0; i < count; i++) {
        spaces[i] = (struct iovec){slots + i * UDP_SLOT_SIZE, UDP_SLOT_SIZE};
        messages[i].msg_hdr = (struct msghdr){.msg_name = &sources[i],
                                              .msg_namelen = sizeof sources[i],
                                              .msg_iov = &spaces[i],
                                              .msg_iovlen = 1,
                                              .msg_control = &controls[i],
                                              .msg_controllen = sizeof controls[i]};
    }
    int got = recvmmsg(fd, messages, (unsigned)count, 0, NULL);
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    for (int i = 0; i < got; i++) {
        struct msghdr *header = &messages[i].msg_hdr;
        size_t size = messages[i].msg_len;
        out[i] = (struct udp_received){.batch = {spaces[i].iov_base, size, size}};
        address_from_socket(header->msg_name, &out[i].path.remote, &out[i].path.port);
        for (struct cmsghdr *item = CMSG_FIRSTHDR(header); item; item = CMSG_NXTHDR(header, item))
            read_control(item, &now, &out[i]);
    }
    return got > 0 ? (size_t)got : 0;
}

static void add_control(struct msghdr *header, int level, int type, const void *value, size_t size)
{
    struct cmsghdr *item = (void *)((uint8_t *)header->msg_control + header->msg_controllen);
    memset(item, 0, CMSG_SPACE(size));
    item->cmsg_len = CMSG_LEN(size);
    item->cmsg_level = level;
    item->cmsg_type = type;
    memcpy(CMSG_DATA(item), value, size);
    header->msg_controllen += CMSG_SPACE(size);
}

static void add_source(struct msghdr *header, const struct udp_path *path)
{
    if (path->local.family == AF_INET) {
        struct in_pktinfo info = {0};
        memcpy(&info.ipi_spec_dst, path->local.bytes, sizeof info.ipi_spec_dst);
        add_control(header, IPPROTO_IP, IP_PKTINFO, &info, sizeof info);
    } else if (path->local.family == AF_INET6) {
        struct in6_pktinfo info = {.ipi6_ifindex = path->index};
        memcpy(&info.ipi6_addr, path->local.bytes, sizeof info.ipi6_addr);
        add_control(header, IPPROTO_IPV6, IPV6_PKTINFO, &info, sizeof info);
    }
}

/* Linux lets an IPv6 socket send to an IPv4 socket address. */
size_t udp_send(const struct udp_port *port, int fd, const struct udp_path *path,
                const struct udp_batch *batches, size_t count)
{
    if (path->remote.family != AF_INET && path->remote.family != port->family) {
        errno = EAFNOSUPPORT;
        return 0;
    }
    struct mmsghdr messages[UDP_BATCHES_MAX];
    struct iovec pieces[UDP_BATCHES_MAX];
    struct control controls[UDP_BATCHES_MAX];
    struct sockaddr_storage to;
    socklen_t to_size = address_to_socket(&path->remote, path->port, path->index, &to);
    for (size_t i = 0; i < count; i++) {
        struct msghdr *header = &messages[i].msg_hdr;
        pieces[i] = (struct iovec){(void *)batches[i].bytes, batches[i].size};
        *header = (struct msghdr){.msg_name = &to,
                                  .msg_namelen = to_size,
                                  .msg_iov = &pieces[i],
                                  .msg_iovlen = 1,
                                  .msg_control = &controls[i]};
        add_source(header, path);
        if (path->ecn && path->remote.family == AF_INET)
            add_control(header, IPPROTO_IP, IP_TOS, &(int){path->ecn}, sizeof(int));
        else if (path->ecn)
            add_control(header, IPPROTO_IPV6, IPV6_TCLASS, &(int){path->ecn}, sizeof(int));
        uint16_t step = (uint16_t)batches[i].step;
        if (batches[i].step < batches[i].size)
            add_control(header, IPPROTO_UDP, UDP_SEGMENT, &step, sizeof step);
    }
    int sent = sendmmsg(fd, messages, (unsigned)count, 0);
    return sent > 0 ? (size_t)sent : 0;
}

void udp_forbid_fragments(int fd, bool on)
{
    set_option(fd, IPPROTO_IP, IP_MTU_DISCOVER, on ? IP_PMTUDISC_PROBE : IP_PMTUDISC_DONT);
    set_option(fd, IPPROTO_IPV6, IPV6_MTU_DISCOVER, on ? IPV6_PMTUDISC_PROBE : IPV6_PMTUDISC_WANT);
}

/* Routing rules do the rest, by the source port. */
int udp_interface_for(const struct address *remote, unsigned index)
{
    return address_is_link_local(remote) ? (int)index : 0;
}

void udp_limit_unsent(int fd, size_t bytes)
{
    set_buffer(fd, SO_SNDBUFFORCE, SO_SNDBUF, bytes);
}

size_t udp_unsent(int fd)
{
    int bytes = 0;
    ioctl(fd, SIOCOUTQ, &bytes);
    return (size_t)bytes;
}

uint64_t udp_overruns(const struct udp_port *port)
{
    uint64_t count = 0;
    for (size_t i = 0; i < port->socket_count; i++) {
        uint32_t facts[SK_MEMINFO_VARS] = {0};
        getsockopt(port->sockets[i], SOL_SOCKET, SO_MEMINFO, facts, &(socklen_t){sizeof facts});
        count += facts[SK_MEMINFO_DROPS];
    }
    return count;
}
