#include "lib/ipc/handoff.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "lib/base/text.h"
#include "proto/codec.h"

#define MESSAGE_MAX 16384

union rights {
    struct cmsghdr aligned;
    char bytes[CMSG_SPACE(sizeof(int))];
};

static int open_socket(struct ipc *ipc, struct sockaddr_un *address)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    text_copy(address->sun_path, sizeof address->sun_path, ipc_path(ipc, "transfer", "fds").path);
    return socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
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
    union rights rights = {.bytes = {0}};
    struct msghdr packet = {.msg_iov = &(struct iovec){bytes.data, bytes.size}, .msg_iovlen = 1};
    if (fd >= 0) {
        packet.msg_control = rights.bytes;
        packet.msg_controllen = sizeof rights.bytes;
        rights.aligned.cmsg_level = SOL_SOCKET;
        rights.aligned.cmsg_type = SCM_RIGHTS;
        rights.aligned.cmsg_len = CMSG_LEN(sizeof fd);
        memcpy(rights.bytes + CMSG_LEN(0), &fd, sizeof fd);
    }
    bool ok = sendmsg(connection, &packet, MSG_NOSIGNAL) >= 0 ||
              error_system(error, "cannot pass on a %s message", schema->name);
    buffer_free(&bytes);
    return ok;
}

/* Padding leaves room for a second descriptor, which would leak. */
static int take_descriptor(struct msghdr *packet)
{
    struct cmsghdr *header = CMSG_FIRSTHDR(packet);
    if (!header || header->cmsg_level != SOL_SOCKET || header->cmsg_type != SCM_RIGHTS)
        return -1;
    int first = -1;
    for (size_t i = 0; CMSG_LEN((i + 1) * sizeof first) <= header->cmsg_len; i++) {
        int fd;
        memcpy(&fd, CMSG_DATA(header) + i * sizeof fd, sizeof fd);
        if (i)
            close(fd);
        else
            first = fd;
    }
    return first;
}

bool handoff_receive(int connection, const struct schema *schema, void *message, int *fd,
                     struct arena *arena, struct error *error)
{
    uint8_t bytes[MESSAGE_MAX];
    union rights rights;
    struct msghdr packet = {.msg_iov = &(struct iovec){bytes, sizeof bytes},
                            .msg_iovlen = 1,
                            .msg_control = rights.bytes,
                            .msg_controllen = sizeof rights.bytes};
    *fd = -1;
    ssize_t size = recvmsg(connection, &packet, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    /* A reset is reported once, ahead of what the other end sent before it closed. */
    if (size < 0 && errno == ECONNRESET)
        size = recvmsg(connection, &packet, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    if (size < 0)
        return error_system(error, "cannot take a %s message", schema->name);
    *fd = take_descriptor(&packet);
    struct blob copy = {(const uint8_t *)arena_copy(arena, bytes, (size_t)size), (size_t)size};
    if (!size) {
        error_set(error, FAULT_DOWN, "the connection closed before its %s message", schema->name);
        error_because(error, CAUSE_CLOSED);
    } else if (packet.msg_flags & MSG_TRUNC)
        error_set(error, FAULT_FAILED, "a %s message is over the limit of %d bytes", schema->name,
                  MESSAGE_MAX);
    else if (packet.msg_flags & MSG_CTRUNC)
        error_set(error, FAULT_FAILED, "a passed descriptor was lost: too many open files");
    else if (codec_decode(schema, copy, message, arena, error))
        return true;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    return false;
}
