#include "lib/os/socket.h"

#include <net/if.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/sysctl.h>

/* What waits unsent in a socket cannot move to a faster wire. */
#define UNSENT_MAX (512 * 1024)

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
    socket_set_option(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, UNSENT_MAX);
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

/* There is no count of acknowledged bytes. They are those sent, less those in flight, which are as
 * many of the buffered bytes as both windows allow. On a dead wire this soon stops changing. */
uint64_t socket_progress(int fd)
{
    struct tcp_connection_info info = {0};
    getsockopt(fd, IPPROTO_TCP, TCP_CONNECTION_INFO, &info, &(socklen_t){sizeof info});
    uint64_t sent = info.tcpi_txbytes - info.tcpi_txretransmitbytes;
    uint64_t in_flight = least(info.tcpi_snd_sbbytes, least(info.tcpi_snd_cwnd, info.tcpi_snd_wnd));
    return sent - least(sent, in_flight) + info.tcpi_rxbytes;
}
