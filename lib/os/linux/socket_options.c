#include "lib/os/socket.h"

#include <errno.h>
#include <linux/tcp.h>
#include <net/if.h>
#include <netinet/in.h>
#include <stdatomic.h>
#include <string.h>

/* A cable or a switch answers well within this; Wi-Fi and the internet do not. */
#define NEAR_US 1000
/* From here on, a little loss costs CUBIC much of the wire. */
#define FAR_US 5000
#define PACED "bbr"

static atomic_bool paced_by_default;

bool socket_bind_interface(int fd, unsigned index)
{
    if (socket_set_option(fd, SOL_SOCKET, SO_BINDTOIFINDEX, (int)index))
        return true;
    /* Linux before 5.0, and qemu-user, can bind only by name. */
    char name[IF_NAMESIZE] = "";
    return errno == ENOPROTOOPT && (!index || if_indextoname(index, name)) &&
           setsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, name, sizeof name - 1) == 0;
}

static bool set_congestion(int fd, const char *name)
{
    return setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, name, (socklen_t)strlen(name)) == 0;
}

static bool has_congestion(int fd, const char *name)
{
    char own[16] = "";
    getsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, own, &(socklen_t){sizeof own - 1});
    return strcmp(own, name) == 0;
}

/* Reno is the one that every user may choose. */
void socket_start_unpaced(int fd)
{
    paced_by_default = has_congestion(fd, PACED);
    if (paced_by_default && !set_congestion(fd, "cubic"))
        set_congestion(fd, "reno");
}

static struct tcp_info info_of(int fd)
{
    struct tcp_info info = {0};
    getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info});
    return info;
}

void socket_tune_stream(int fd)
{
    socket_set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    socket_limit_unsent(fd, SOCKET_UNSENT_MAX);
}

/* Every user may choose BBR once its module is loaded, unless the administrator says otherwise. */
void socket_pace_if_far(int fd)
{
    uint32_t rtt_us = info_of(fd).tcpi_min_rtt;
    if (paced_by_default
            ? rtt_us > NEAR_US
            : rtt_us > FAR_US && (has_congestion(fd, "cubic") || has_congestion(fd, "reno")))
        set_congestion(fd, PACED);
}

void socket_limit_unsent(int fd, uint64_t size)
{
    socket_set_option(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, (int)size);
}

void socket_limit_rate(int fd, uint64_t rate, int64_t rtt_us)
{
    (void)rtt_us;
    socket_set_option(fd, SOL_SOCKET, SO_MAX_PACING_RATE,
                      rate && rate < INT32_MAX ? (int)rate : -1);
}

void socket_wake_at(int fd, size_t size)
{
    socket_set_option(fd, SOL_SOCKET, SO_RCVLOWAT, (int)size);
}

struct socket_flow socket_flow(int fd)
{
    struct tcp_info info = info_of(fd);
    return (struct socket_flow){
        .delivered = info.tcpi_bytes_acked + (uint64_t)info.tcpi_sacked * info.tcpi_snd_mss,
        .rtt_us = info.tcpi_rtt,
        .least_rtt_us = info.tcpi_min_rtt == UINT32_MAX ? 0 : info.tcpi_min_rtt,
        .backlog = info.tcpi_notsent_bytes > 0};
}

void socket_cork(int fd, bool corked)
{
    socket_set_option(fd, IPPROTO_TCP, TCP_CORK, corked);
}

uint64_t socket_progress(int fd)
{
    struct tcp_info info = info_of(fd);
    return info.tcpi_bytes_acked + info.tcpi_bytes_received;
}
