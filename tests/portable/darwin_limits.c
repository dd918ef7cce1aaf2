/* Linked into every program of the portable build, to give it Darwin's limits on Linux.
 * tests/portable/test_limits.c shows that each one holds.
 *
 * A function marked OURS is hidden, so it binds only Fourwire's own code: the libraries are built
 * for Linux, and ZeroMQ needs its eventfd. The others bind the libraries too. Each passes on to the
 * next definition, which may be that of a test's preloaded shim. */
#undef _FORTIFY_SOURCE
#undef _FILE_OFFSET_BITS
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <net/if.h>
#include <netinet/in.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "lib/os/socket.h"

#define SUN_PATH_SIZE 104
#define UNIX_BUFFER 8192
#define FIRST_DESCRIPTORS 256
#define DESCRIPTORS_MAX 10240
#define THREAD_STACK ((size_t)512 * 1024)

/* The C names differ from the symbols, so that the C library's declarations do not matter. */
#define ALL(type, name, ...)                         \
    type limited_##name(__VA_ARGS__) __asm__(#name); \
    type limited_##name(__VA_ARGS__)
#define OURS(type, name, ...)                                                              \
    type limited_##name(__VA_ARGS__) __asm__(#name) __attribute__((visibility("hidden"))); \
    type limited_##name(__VA_ARGS__)
#define NEXT(name)                                       \
    __extension__({                                      \
        static void *_Atomic next;                       \
        if (!next)                                       \
            next = dlsym(RTLD_NEXT, #name);              \
        (__typeof__(&limited_##name))atomic_load(&next); \
    })

static int refuse(int cause)
{
    errno = cause;
    return -1;
}

__attribute__((constructor)) static void start(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur > FIRST_DESCRIPTORS) {
        limit.rlim_cur = FIRST_DESCRIPTORS;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, THREAD_STACK);
    pthread_setattr_default_np(&attributes);
    pthread_attr_destroy(&attributes);
}

OURS(int, setrlimit64, int resource, const struct rlimit64 *limit)
{
    bool too_high = resource == RLIMIT_NOFILE && limit->rlim_cur > DESCRIPTORS_MAX;
    return too_high ? refuse(EINVAL) : NEXT(setrlimit64)(resource, limit);
}

/* Calls that Darwin lacks. */

#define MISSING(name)          \
    OURS(long, name, void)     \
    {                          \
        return refuse(ENOSYS); \
    }
MISSING(eventfd)
MISSING(signalfd)
MISSING(memfd_create)
MISSING(pipe2)
MISSING(sendfile64)

/* Files. What is left of /proc stands in for sysctl, statfs and proc_pidpath. */

static bool is_missing(const char *path)
{
    if (strncmp(path, "/proc/", 6) != 0 || strncmp(path, "/proc/sys/", 10) == 0 ||
        strcmp(path, "/proc/stat") == 0 || strcmp(path, "/proc/self/exe") == 0 ||
        strncmp(path, "/proc/net/tcp", 13) == 0 || strcmp(path, "/proc/self/mountinfo") == 0)
        return false;
    errno = ENOENT;
    return true;
}

static bool may_open(const char *path, int flags)
{
    return (flags & O_TMPFILE) == O_TMPFILE ? !refuse(EOPNOTSUPP) : !is_missing(path);
}

#define MODE_AFTER(flags)                                          \
    __extension__({                                                \
        va_list rest;                                              \
        va_start(rest, flags);                                     \
        mode_t given = flags & O_CREAT ? va_arg(rest, mode_t) : 0; \
        va_end(rest);                                              \
        given;                                                     \
    })

OURS(int, open64, const char *path, int flags, ...)
{
    return may_open(path, flags) ? NEXT(open64)(path, flags, MODE_AFTER(flags)) : -1;
}

OURS(int, openat64, int folder, const char *path, int flags, ...)
{
    return may_open(path, flags) ? NEXT(openat64)(folder, path, flags, MODE_AFTER(flags)) : -1;
}

OURS(int, __open64_2, const char *path, int flags)
{
    return may_open(path, flags) ? NEXT(__open64_2)(path, flags) : -1;
}

OURS(int, __openat64_2, int folder, const char *path, int flags)
{
    return may_open(path, flags) ? NEXT(__openat64_2)(folder, path, flags) : -1;
}

OURS(FILE *, fopen64, const char *path, const char *mode)
{
    return is_missing(path) ? NULL : NEXT(fopen64)(path, mode);
}

OURS(void *, opendir, const char *path)
{
    return is_missing(path) ? NULL : NEXT(opendir)(path);
}

OURS(int, access, const char *path, int mode)
{
    return is_missing(path) ? -1 : NEXT(access)(path, mode);
}

OURS(ssize_t, readlink, const char *path, char *out, size_t size)
{
    return is_missing(path) ? -1 : NEXT(readlink)(path, out, size);
}

OURS(int, linkat, int from_folder, const char *from, int folder, const char *to, int flags)
{
    return is_missing(from) ? -1 : NEXT(linkat)(from_folder, from, folder, to, flags);
}

/* Shared memory is sized once. */
OURS(int, ftruncate64, int fd, off64_t size)
{
    struct stat file, shared;
    if (fstat(fd, &file) == 0 && !file.st_nlink && file.st_size && stat("/dev/shm", &shared) == 0 &&
        file.st_dev == shared.st_dev)
        return refuse(EINVAL);
    return NEXT(ftruncate64)(fd, size);
}

/* Unix sockets. */

static bool is_seqpacket(int type)
{
    return (type & ~(SOCK_NONBLOCK | SOCK_CLOEXEC)) == SOCK_SEQPACKET && refuse(EPROTONOSUPPORT);
}

static int option_of(int fd, int name)
{
    int value = 0;
    getsockopt(fd, SOL_SOCKET, name, &value, &(socklen_t){sizeof value});
    return value;
}

/* Linux doubles what it is given. As on Darwin, a program may ask for more. */
static int shrink(int fd)
{
    if (fd >= 0 && option_of(fd, SO_DOMAIN) == AF_UNIX)
        socket_set_option(fd, SOL_SOCKET, SO_SNDBUF, UNIX_BUFFER / 2);
    return fd;
}

ALL(int, socket, int family, int type, int protocol)
{
    return is_seqpacket(type) ? -1 : shrink(NEXT(socket)(family, type, protocol));
}

ALL(int, socketpair, int family, int type, int protocol, int ends[2])
{
    if (is_seqpacket(type) || NEXT(socketpair)(family, type, protocol, ends) < 0)
        return -1;
    shrink(ends[0]);
    shrink(ends[1]);
    return 0;
}

ALL(int, accept, int listener, void *from, socklen_t *size)
{
    return shrink(NEXT(accept)(listener, from, size));
}

ALL(int, accept4, int listener, void *from, socklen_t *size, int flags)
{
    return shrink(NEXT(accept4)(listener, from, size, flags));
}

static bool may_name(const struct sockaddr_un *address)
{
    if (address->sun_family != AF_UNIX)
        return true;
    if (strnlen(address->sun_path, SUN_PATH_SIZE) == SUN_PATH_SIZE)
        return !refuse(ENAMETOOLONG);
    return !is_missing(address->sun_path);
}

/* A socket that only a message refers to is shut down, as Darwin's collector may do at any time. */

static atomic_int carriers[DESCRIPTORS_MAX]; /* by passed socket: a copy of its carrier, plus 1 */

OURS(int, close, int fd)
{
    int carrier = fd >= 0 && fd < DESCRIPTORS_MAX ? atomic_exchange(&carriers[fd], 0) - 1 : -1;
    int cause = errno, unread = 0;
    if (carrier >= 0 && ioctl(carrier, TIOCOUTQ, &unread) == 0 && unread)
        shutdown(fd, SHUT_RDWR);
    if (carrier >= 0)
        NEXT(close)(carrier);
    errno = cause;
    return NEXT(close)(fd);
}

OURS(ssize_t, sendmsg, int fd, const struct msghdr *packet, int flags)
{
    ssize_t sent = NEXT(sendmsg)(fd, packet, flags & ~MSG_DONTWAIT);
    const struct cmsghdr *control = CMSG_FIRSTHDR(packet);
    int passed = -1;
    struct stat status;
    if (sent > 0 && control && control->cmsg_level == SOL_SOCKET &&
        control->cmsg_type == SCM_RIGHTS)
        memcpy(&passed, CMSG_DATA(control), sizeof passed);
    if (passed >= 0 && passed < DESCRIPTORS_MAX && fstat(passed, &status) == 0 &&
        S_ISSOCK(status.st_mode) && !carriers[passed])
        carriers[passed] = fcntl(fd, F_DUPFD_CLOEXEC, 0) + 1;
    return sent;
}

/* The flag does not keep a send from blocking. */
OURS(ssize_t, send, int fd, const void *bytes, size_t size, int flags)
{
    return NEXT(send)(fd, bytes, size, flags & ~MSG_DONTWAIT);
}

/* Interfaces. A bound one only steers what is sent, unless this says that the kernel checks. The
 * lab's tunnels stand in for utuns, and the variable for the sysctl net.inet.ip.check_interface. */

bool socket_checks_arrival(unsigned index, int family)
{
    const char *mode = getenv("DARWIN_CHECK_INTERFACE");
    char name[IF_NAMESIZE], forwarding = '1';
    int fd = open(family == AF_INET ? "/proc/sys/net/ipv4/ip_forward"
                                    : "/proc/sys/net/ipv6/conf/all/forwarding",
                  O_RDONLY | O_CLOEXEC);
    bool known = fd >= 0 && read(fd, &forwarding, 1) == 1;
    if (fd >= 0)
        close(fd);
    return known && forwarding == '0' &&
           ((mode && strcmp(mode, "2") == 0) ||
            (if_indextoname(index, name) && strncmp(name, "tailscale", strlen("tailscale")) == 0));
}

static atomic_int interfaces[DESCRIPTORS_MAX]; /* by TCP socket: asked for, and not yet applied */

OURS(int, setsockopt, int fd, int level, int name, const void *value, socklen_t size)
{
    if (level == SOL_SOCKET && name == SO_BINDTOIFINDEX && fd >= 0 && fd < DESCRIPTORS_MAX) {
        if (option_of(fd, SO_TYPE) == SOCK_STREAM) {
            interfaces[fd] = *(const int *)value;
            return 0;
        }
        bool ipv4 = option_of(fd, SO_DOMAIN) == AF_INET;
        if (option_of(fd, SO_REUSEPORT)) /* a beacon's */
            return NEXT(setsockopt)(fd, ipv4 ? IPPROTO_IP : IPPROTO_IPV6,
                                    ipv4 ? IP_UNICAST_IF : IPV6_UNICAST_IF,
                                    &(uint32_t){htonl(*(const uint32_t *)value)}, size);
    }
    return NEXT(setsockopt)(fd, level, name, value, size);
}

static int take_interface(int fd)
{
    return fd >= 0 && fd < DESCRIPTORS_MAX ? atomic_exchange(&interfaces[fd], 0) : 0;
}

static bool tie(int fd, int index)
{
    return !index || NEXT(setsockopt)(fd, SOL_SOCKET, SO_BINDTOIFINDEX, &index, sizeof index) == 0;
}

ALL(int, connect, int fd, const void *address, socklen_t size)
{
    return may_name(address) && tie(fd, take_interface(fd)) ? NEXT(connect)(fd, address, size) : -1;
}

/* This is harsher than Darwin, as a listener's answers may also leave by any interface. Both
 * systems tie a link-local IPv6 address to its link. */
ALL(int, bind, int fd, const void *address, socklen_t size)
{
    int index = take_interface(fd), family = ((const struct sockaddr *)address)->sa_family;
    if (index && !socket_checks_arrival((unsigned)index, family))
        index = 0;
    return may_name(address) && tie(fd, index) ? NEXT(bind)(fd, address, size) : -1;
}
