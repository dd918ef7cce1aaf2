#include "lib/os/socket.h"

#include <errno.h>
#include <linux/tcp.h>
#include <net/if.h>
#include <netinet/in.h>
#include <stdatomic.h>
#include <string.h>

/* What waits unsent in a socket cannot move to a faster wire, and is out of the cache when it
 * leaves. */
#define UNSENT_MAX (512 * 1024)
/* A cable or a switch answers well within this; Wi-Fi and the internet do not. */
#define NEAR_US 1000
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

void socket_tune_stream(int fd)
{
    socket_set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    socket_set_option(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, UNSENT_MAX);
}

void socket_pace_if_far(int fd)
{
    if (paced_by_default && info_of(fd).tcpi_min_rtt > NEAR_US)
        set_congestion(fd, PACED);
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
