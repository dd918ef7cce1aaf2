#include "lib/os/tun.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "lib/os/linux/netlink.h"

#define DEVICE "/dev/net/tun"
#define OFFLOAD_TCP (TUN_F_CSUM | TUN_F_TSO4 | TUN_F_TSO6)
#define OFFLOAD_UDP 0x60 /* TUN_F_USO4 and TUN_F_USO6, which headers before Linux 6.2 lack */

static int attach(const char *name, int flags, struct error *error)
{
    int fd = open(DEVICE, O_RDWR | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0) {
        error_system(error, "cannot open " DEVICE);
        error_because(error, error->number == ENODEV ? CAUSE_NOT_FOUND : error->cause);
        return -1;
    }
    struct ifreq request = {.ifr_flags = (short)(IFF_TUN | IFF_NO_PI | IFF_VNET_HDR | flags)};
    snprintf(request.ifr_name, sizeof request.ifr_name, "%s", name);
    if (ioctl(fd, TUNSETIFF, &request) == 0)
        return fd;
    if (errno == EBUSY)
        error_fail(error, CAUSE_EXISTS, "an interface called %s exists already", name);
    else
        (void)error_system(error, "cannot make the interface %s", name);
    close(fd);
    return -1;
}

/* The kernel moves a flow to the queue that its replies were last written to, which would reorder
 * it. A detached queue takes writes and teaches the kernel nothing. */
static bool add_queues(struct tun *tun, const char *name, size_t queues, struct error *error)
{
    if (ioctl(tun->writer, TUNSETQUEUE, &(struct ifreq){.ifr_flags = IFF_DETACH_QUEUE}) != 0)
        return error_system(error, "cannot divide %s into queues", name);
    for (; tun->queue_count < queues; tun->queue_count++)
        if ((tun->queues[tun->queue_count] = attach(name, IFF_MULTI_QUEUE, error)) < 0)
            return false;
    return true;
}

bool tun_open(struct tun *tun, const char *name, size_t queues, struct error *error)
{
    int flags = IFF_TUN_EXCL | (queues > 1 ? IFF_MULTI_QUEUE : 0);
    *tun = (struct tun){.writer = attach(name, flags, error)};
    if (tun->writer < 0)
        return false;
    tun->index = if_nametoindex(name);
    snprintf(tun->name, sizeof tun->name, "%s", name);
    tun->udp_gso = ioctl(tun->writer, TUNSETOFFLOAD, OFFLOAD_TCP | OFFLOAD_UDP) == 0;
    tun->tcp_gso = tun->udp_gso || ioctl(tun->writer, TUNSETOFFLOAD, OFFLOAD_TCP) == 0;
    if (queues == 1)
        tun->queues[tun->queue_count++] = tun->writer;
    else if (!add_queues(tun, name, queues, error))
        tun_close(tun);
    return tun->writer >= 0;
}

void tun_close(struct tun *tun)
{
    for (size_t i = 0; i < tun->queue_count; i++)
        if (tun->queues[i] != tun->writer)
            close(tun->queues[i]);
    if (tun->writer >= 0)
        close(tun->writer);
    *tun = (struct tun){.writer = -1};
}

int tun_probe(void)
{
    int fd = open(DEVICE, O_RDWR | O_CLOEXEC);
    return fd < 0 ? errno : close(fd);
}

const char *tun_advice(int probed)
{
    if (probed == ENOENT || probed == ENODEV)
        return "This system has no " DEVICE ". Run `sudo modprobe tun`; give a container "
               "`--device " DEVICE "`. Then run `fourwire reload`.";
    return probed ? "This user may not open " DEVICE ", whose mode is usually 0666. Allow it, then "
                    "run `fourwire reload`."
                  : "The mesh needs CAP_NET_ADMIN and " DEVICE
                    ": `fourwire mesh up` starts it with them.";
}

ssize_t tun_read(int queue, void *bytes, size_t size)
{
    return read(queue, bytes, size);
}

bool tun_write(const struct tun *tun, const struct iovec *pieces, size_t count)
{
    return writev(tun->writer, pieces, (int)count) >= 0;
}

void tun_limit_gso_segments(const struct tun *tun, unsigned segments)
{
    struct netlink netlink;
    if (!netlink_open(&netlink))
        return;
    struct ifinfomsg link = {.ifi_index = (int)tun->index};
    struct nlmsghdr *request = netlink_begin(&netlink, RTM_SETLINK, NLM_F_ACK, &link, sizeof link);
    mnl_attr_put_u32(request, IFLA_GSO_MAX_SEGS, segments);
    netlink_finish(&netlink, NULL, NULL);
    netlink_close(&netlink);
}
