#include "lib/os/socket.h"

#include <errno.h>
#include <unistd.h>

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
