/* Preloaded into a node to imitate kernels and machines that the test machine is not.
 *
 *   KERNEL_OLD=1      has no IPv6 sockets, and grants no offload when asked
 *   KERNEL_FICKLE=1   grants the offloads, then refuses each send and each write that uses one
 *   KERNEL_CORES=N    has N processors
 */
#undef _FORTIFY_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <linux/if_tun.h>
#include <netinet/in.h>
#include <netinet/udp.h>
#include <sched.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/uio.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))
#define VIRTIO_HEADER_SIZE 10

static int refuse(int cause)
{
    errno = cause;
    return -1;
}

int socket(int family, int type, int protocol)
{
    if (getenv("KERNEL_OLD") && family == AF_INET6)
        return refuse(EAFNOSUPPORT);
    return REAL(socket)(family, type, protocol);
}

int ioctl(int fd, unsigned long request, ...)
{
    va_list rest;
    va_start(rest, request);
    void *argument = va_arg(rest, void *);
    va_end(rest);
    if (getenv("KERNEL_OLD") && request == TUNSETOFFLOAD)
        return refuse(EINVAL);
    return REAL(ioctl)(fd, request, argument);
}

static bool is_too_new(int level, int name)
{
    return getenv("KERNEL_OLD") &&
           (level == IPPROTO_UDP || (level == SOL_SOCKET && name == SO_ATTACH_REUSEPORT_CBPF));
}

int setsockopt(int fd, int level, int name, const void *value, socklen_t size)
{
    return is_too_new(level, name) ? refuse(ENOPROTOOPT)
                                   : REAL(setsockopt)(fd, level, name, value, size);
}

int getsockopt(int fd, int level, int name, void *value, socklen_t *size)
{
    return is_too_new(level, name) ? refuse(ENOPROTOOPT)
                                   : REAL(getsockopt)(fd, level, name, value, size);
}

static bool has_offloads(void)
{
    return !getenv("KERNEL_OLD") && !getenv("KERNEL_FICKLE");
}

static bool is_udp_batch(struct msghdr *message)
{
    for (struct cmsghdr *item = CMSG_FIRSTHDR(message); item; item = CMSG_NXTHDR(message, item))
        if (item->cmsg_level == IPPROTO_UDP && item->cmsg_type == UDP_SEGMENT)
            return true;
    return false;
}

int sendmmsg(int fd, struct mmsghdr *messages, unsigned count, int flags)
{
    unsigned good = 0;
    while (good < count && (has_offloads() || !is_udp_batch(&messages[good].msg_hdr)))
        good++;
    return good || !count ? REAL(sendmmsg)(fd, messages, good, flags) : refuse(EIO);
}

ssize_t writev(int fd, const struct iovec *pieces, int count)
{
    bool gso = count > 2 && pieces[0].iov_len == VIRTIO_HEADER_SIZE;
    return gso && !has_offloads() ? refuse(EINVAL) : REAL(writev)(fd, pieces, count);
}

int sched_getaffinity(pid_t pid, size_t size, cpu_set_t *set)
{
    const char *cores = getenv("KERNEL_CORES");
    if (!cores)
        return REAL(sched_getaffinity)(pid, size, set);
    CPU_ZERO_S(size, set);
    for (int i = 0; i < atoi(cores); i++)
        CPU_SET_S(i, size, set);
    return 0;
}
