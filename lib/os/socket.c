#include "lib/os/socket.h"

#include <errno.h>
#include <unistd.h>

#define WAKE_AT_LEAST ((size_t)32 << 10)

bool socket_set_option(int fd, int level, int name, int value)
{
    return setsockopt(fd, level, name, &value, sizeof value) == 0;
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

bool socket_route_source(const struct address *address, struct address *source)
{
    const uint16_t any_port = 9;
    struct sockaddr_storage to, from;
    socklen_t size = address_to_socket(address, any_port, 0, &to), from_size = sizeof from;
    int fd = socket_open(address->family, SOCK_DGRAM);
    if (fd < 0)
        return false;
    bool found = connect(fd, (struct sockaddr *)&to, size) == 0 &&
                 getsockname(fd, (struct sockaddr *)&from, &from_size) == 0 &&
                 address_from_socket((struct sockaddr *)&from, source, NULL);
    close(fd);
    return found;
}

int socket_poll_for(int fd, size_t size, struct pollfd *polls, nfds_t count, int ms)
{
    if (size < WAKE_AT_LEAST)
        return poll(polls, count, ms);
    socket_wake_at(fd, size);
    int ready = poll(polls, count, ms >= 0 && ms < SOCKET_TRICKLE_MS ? ms : SOCKET_TRICKLE_MS);
    socket_wake_at(fd, 1);
    return ready;
}
