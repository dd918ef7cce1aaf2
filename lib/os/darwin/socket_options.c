#include "lib/os/socket.h"

#include <net/if.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/sysctl.h>

#define SEND_BUFFER_LEAST ((uint64_t)8 << 10)
#define SEND_BUFFER_MOST ((uint64_t)4 << 20) /* as far as the system would let it grow */

/* Values of the check_interface sysctls. */
enum {
    CHECK_TUNNELS = 1,
    CHECK_ALL = 2
};

/* This steers only what leaves. */
bool socket_bind_interface(int fd, unsigned index)
{
    struct sockaddr_storage own;
    if (getsockname(fd, (struct sockaddr *)&own, &(socklen_t){sizeof own}) < 0)
        return false;
    return own.ss_family == AF_INET
               ? socket_set_option(fd, IPPROTO_IP, IP_BOUND_IF, (int)index)
               : socket_set_option(fd, IPPROTO_IPV6, IPV6_BOUND_IF, (int)index);
}

/* -1 if it cannot be read. */
static int read_sysctl(const char *name)
{
    int value;
    return sysctlbyname(name, &value, &(size_t){sizeof value}, NULL, 0) == 0 ? value : -1;
}

/* The condition of xnu's ip_input_check_interface and ip6_input_check_interface. */
bool socket_checks_arrival(unsigned index, int family)
{
    char name[IF_NAMESIZE];
    bool ipv4 = family == AF_INET;
    if (read_sysctl(ipv4 ? "net.inet.ip.forwarding" : "net.inet6.ip6.forwarding") != 0)
        return false;
    int check = read_sysctl(ipv4 ? "net.inet.ip.check_interface" : "net.inet6.ip6.check_interface");
    return check == CHECK_ALL ||
           (check == CHECK_TUNNELS && if_indextoname(index, name) && strncmp(name, "utun", 4) == 0);
}

void socket_tune_stream(int fd)
{
    socket_set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    socket_limit_unsent(fd, SOCKET_UNSENT_MAX);
}

void socket_limit_unsent(int fd, uint64_t size)
{
    socket_set_option(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, (int)size);
}

/* There is no public call for pacing, but no more can be in flight than the buffer holds. */
void socket_limit_rate(int fd, uint64_t rate, int64_t rtt_us)
{
    uint64_t size = rate * (uint64_t)rtt_us / 1000000;
    if (!rate || size > SEND_BUFFER_MOST)
        size = SEND_BUFFER_MOST;
    socket_set_option(fd, SOL_SOCKET, SO_SNDBUF,
                      (int)(size > SEND_BUFFER_LEAST ? size : SEND_BUFFER_LEAST));
}

/* Darwin does not grow the buffer to fit SO_RCVLOWAT, so the window could close first. */
void socket_wake_at(int fd, size_t size)
{
    (void)fd, (void)size;
}

/* Darwin has no BBR, so there is no pacing to avoid or to restore. */
void socket_start_unpaced(int fd)
{
    (void)fd;
}

void socket_pace_if_far(int fd)
{
    (void)fd;
}

/* Clearing TCP_NOPUSH does not send what it held back, but the next send does, even an empty one.
 */
void socket_cork(int fd, bool corked)
{
    if (socket_set_option(fd, IPPROTO_TCP, TCP_NOPUSH, corked) && !corked)
        send(fd, "", 0, MSG_NOSIGNAL);
}

static uint64_t least(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static struct tcp_connection_info info_of(int fd)
{
    struct tcp_connection_info info = {0};
    getsockopt(fd, IPPROTO_TCP, TCP_CONNECTION_INFO, &info, &(socklen_t){sizeof info});
    return info;
}

/* There is no count of acknowledged bytes. They are those sent, less those in flight, which are as
 * many of the buffered bytes as both windows allow. On a dead wire this soon stops changing. */
static uint64_t acknowledged(const struct tcp_connection_info *info)
{
    uint64_t sent = info->tcpi_txbytes - info->tcpi_txretransmitbytes;
    uint64_t window = least(info->tcpi_snd_cwnd, info->tcpi_snd_wnd);
    return sent - least(sent, least(info->tcpi_snd_sbbytes, window));
}

uint64_t socket_progress(int fd)
{
    struct tcp_connection_info info = info_of(fd);
    return acknowledged(&info) + info.tcpi_rxbytes;
}

/* Under socket_limit_rate all of a full buffer may be in flight, so its size tells of a backlog. */
struct socket_flow socket_flow(int fd)
{
    struct tcp_connection_info info = info_of(fd);
    return (struct socket_flow){.delivered = acknowledged(&info),
                                .rtt_us = (int64_t)info.tcpi_srtt * 1000,
                                .least_rtt_us = (int64_t)info.tcpi_rttcur * 1000,
                                .backlog = info.tcpi_snd_sbbytes >= SEND_BUFFER_LEAST / 2};
}
