#include "lib/os/socket.h"

#include <errno.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "lib/base/clock.h"

/* What waits unsent in a socket cannot move to a faster wire, and is out of the cache when it
 * leaves. */
#define UNSENT_MAX (512 * 1024)
/* A cable or a switch answers well within this; Wi-Fi and the internet do not. */
#define NEAR_US 1000
#define PACED "bbr"
#define ACCEPT_RETRY_MS 2

static atomic_bool paced_by_default;

static bool set_option(int fd, int level, int name, int value)
{
    return setsockopt(fd, level, name, &value, sizeof value) == 0;
}

int socket_open(int family, int type)
{
    return socket(family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

bool socket_pair(int ends[2])
{
    return socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) == 0;
}

bool socket_bind_interface(int fd, unsigned index)
{
    return set_option(fd, SOL_SOCKET, SO_BINDTOIFINDEX, (int)index);
}

static bool set_congestion(int fd, const char *name)
{
    return setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, name, (socklen_t)strlen(name)) == 0;
}

/* Reno is the one that every user may choose. */
void socket_start_unpaced(int fd)
{
    char name[16] = "";
    getsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, name, &(socklen_t){sizeof name - 1});
    paced_by_default = strcmp(name, PACED) == 0;
    if (paced_by_default && !set_congestion(fd, "cubic"))
        set_congestion(fd, "reno");
}

static struct tcp_info info_of(int fd)
{
    struct tcp_info info = {0};
    getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info});
    return info;
}

int socket_connect(const struct address *address, uint16_t port, unsigned index)
{
    struct sockaddr_storage to;
    socklen_t size = address_to_socket(address, port, index, &to);
    int fd = socket_open(address->family, SOCK_STREAM);
    if (fd >= 0)
        socket_start_unpaced(fd);
    if (fd < 0 || (socket_bind_interface(fd, index) &&
                   (connect(fd, (struct sockaddr *)&to, size) == 0 || errno == EINPROGRESS)))
        return fd;
    int cause = errno;
    close(fd);
    errno = cause;
    return -1;
}

int socket_accept(int listener, struct sockaddr_storage *from)
{
    return (int)syscall(SYS_accept4, listener, from, from ? &(socklen_t){sizeof *from} : NULL,
                        SOCK_NONBLOCK | SOCK_CLOEXEC);
}

/* Replaces the C library's, for ZeroMQ. That aborts the process when accepting fails with EMFILE,
 * but tries again at once after ENFILE. */
int patient_accept(int fd, void *from, socklen_t *size, int flags) __asm__("accept4");
int patient_accept(int fd, void *from, socklen_t *size, int flags)
{
    int accepted = (int)syscall(SYS_accept4, fd, from, size, flags);
    if (accepted < 0 && errno == EMFILE) {
        clock_sleep_ms(ACCEPT_RETRY_MS);
        errno = ENFILE;
    }
    return accepted;
}

void socket_tune_stream(int fd)
{
    set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    set_option(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, UNSENT_MAX);
}

void socket_pace_if_far(int fd)
{
    if (paced_by_default && info_of(fd).tcpi_min_rtt > NEAR_US)
        set_congestion(fd, PACED);
}

void socket_cork(int fd, bool corked)
{
    set_option(fd, IPPROTO_TCP, TCP_CORK, corked);
}

uint64_t socket_progress(int fd)
{
    struct tcp_info info = info_of(fd);
    return info.tcpi_bytes_acked + info.tcpi_bytes_received;
}

ssize_t socket_send(int fd, const void *bytes, size_t size, bool more)
{
    return send(fd, bytes, size, MSG_DONTWAIT | MSG_NOSIGNAL | (more ? MSG_MORE : 0));
}

ssize_t socket_send_file(int fd, int file, uint64_t offset, size_t size)
{
    return sendfile(fd, file, &(off_t){(off_t)offset}, size);
}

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
int socket_open_multicast(const struct address *group, uint16_t port, unsigned index,
                          const struct address *source)
{
    struct sockaddr_storage local;
    socklen_t size = address_to_socket(group, port, index, &local);
    int fd = socket_open(group->family, SOCK_DGRAM);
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

void socket_short_path(char *out, size_t size, int folder, const char *name)
{
    snprintf(out, size, "/proc/self/fd/%d/%s", folder, name);
}
