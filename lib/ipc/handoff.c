#include "lib/ipc/handoff.h"

#include <errno.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "lib/base/text.h"
#include "lib/os/message_socket.h"
#include "proto/codec.h"

static int open_socket(struct ipc *ipc, struct sockaddr_un *address)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    text_copy(address->sun_path, sizeof address->sun_path, ipc_path(ipc, "transfer", "fds").path);
    return message_socket_open();
}

int handoff_listen(struct ipc *ipc, struct error *error)
{
    struct sockaddr_un address;
    int fd = open_socket(ipc, &address);
    /* The service's lock is held, so a socket that is there is a dead one's. */
    if (fd >= 0 && (unlink(address.sun_path) == 0 || errno == ENOENT) &&
        bind(fd, (struct sockaddr *)&address, sizeof address) == 0 && listen(fd, SOMAXCONN) == 0)
        return fd;
    error_system(error, "cannot open transfer's descriptor socket in the run folder");
    if (fd >= 0)
        close(fd);
    return -1;
}

int handoff_connect(struct ipc *ipc, struct error *error)
{
    struct sockaddr_un address;
    int fd = open_socket(ipc, &address);
    if (fd >= 0 && connect(fd, (struct sockaddr *)&address, sizeof address) == 0)
        return fd;
    if (errno == ENOENT || errno == ECONNREFUSED)
        error_set(error, FAULT_DOWN,
                  "transfer is not running; start it with `fourwire up --detach`");
    else
        error_system(error, "cannot reach transfer");
    if (fd >= 0)
        close(fd);
    return -1;
}

bool handoff_send(int connection, const struct schema *schema, const void *message, int fd,
                  struct error *error)
{
    struct buffer bytes = {0};
    codec_encode(schema, message, &bytes);
    bool ok = message_socket_send(connection, bytes.data, bytes.size, fd) ||
              error_system(error, "cannot pass on a %s message", schema->name);
    buffer_free(&bytes);
    return ok;
}

bool handoff_receive(int connection, const struct schema *schema, void *message, int *fd,
                     struct arena *arena, struct error *error)
{
    uint8_t bytes[MESSAGE_SOCKET_MAX];
    ssize_t size = message_socket_receive(connection, bytes, sizeof bytes, fd);
    if (size < 0)
        return error_system(error, "cannot take a %s message", schema->name);
    if (!size) {
        error_set(error, FAULT_DOWN, "the connection closed before its %s message", schema->name);
        return error_because(error, CAUSE_CLOSED);
    }
    struct blob copy = {(const uint8_t *)arena_copy(arena, bytes, (size_t)size), (size_t)size};
    if (codec_decode(schema, copy, message, arena, error))
        return true;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    return false;
}
