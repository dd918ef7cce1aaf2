#include "lib/os/socket.h"

#include <errno.h>
#include <stdio.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "lib/base/clock.h"

#define ACCEPT_RETRY_MS 2

int socket_open(int family, int type)
{
    return socket(family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

bool socket_pair(int ends[2])
{
    return socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) == 0;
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

ssize_t socket_send(int fd, const void *bytes, size_t size, bool more)
{
    return send(fd, bytes, size, MSG_DONTWAIT | MSG_NOSIGNAL | (more ? MSG_MORE : 0));
}

ssize_t socket_send_file(int fd, int file, uint64_t offset, size_t size)
{
    return sendfile(fd, file, &(off_t){(off_t)offset}, size);
}

bool socket_listeners_filter(void)
{
    return true;
}

bool socket_proves_arrival(unsigned index, const struct address *address)
{
    (void)index, (void)address;
    return true;
}

bool socket_short_path(char out[SOCKET_PATH_SIZE], int folder, const char *path, const char *name)
{
    (void)path;
    errno = ENAMETOOLONG;
    return snprintf(out, SOCKET_PATH_SIZE, "/proc/self/fd/%d/%s", folder, name) < SOCKET_PATH_SIZE;
}
