#include "lib/os/message_socket.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "lib/os/socket.h"

union rights {
    struct cmsghdr aligned;
    char bytes[CMSG_SPACE(sizeof(int))];
};

int message_socket_open(void)
{
    return socket_open(AF_UNIX, SOCK_SEQPACKET);
}

bool message_socket_pair(int ends[2], bool blocking)
{
    int type = SOCK_SEQPACKET | SOCK_CLOEXEC | (blocking ? 0 : SOCK_NONBLOCK);
    return socketpair(AF_UNIX, type, 0, ends) == 0;
}

bool message_socket_send(int fd, const void *bytes, size_t size, int passed)
{
    union rights rights = {.bytes = {0}};
    struct msghdr packet = {.msg_iov = &(struct iovec){(void *)bytes, size}, .msg_iovlen = 1};
    if (passed >= 0) {
        packet.msg_control = rights.bytes;
        packet.msg_controllen = sizeof rights.bytes;
        rights.aligned.cmsg_level = SOL_SOCKET;
        rights.aligned.cmsg_type = SCM_RIGHTS;
        rights.aligned.cmsg_len = CMSG_LEN(sizeof passed);
        memcpy(rights.bytes + CMSG_LEN(0), &passed, sizeof passed);
    }
    return sendmsg(fd, &packet, MSG_NOSIGNAL) >= 0;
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

ssize_t message_socket_receive(int fd, void *out, size_t size, int *passed)
{
    union rights rights;
    struct msghdr packet = {.msg_iov = &(struct iovec){out, size},
                            .msg_iovlen = 1,
                            .msg_control = rights.bytes,
                            .msg_controllen = sizeof rights.bytes};
    ssize_t got = recvmsg(fd, &packet, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    /* A reset is reported once, ahead of what the other end sent before it closed. */
    if (got < 0 && errno == ECONNRESET)
        got = recvmsg(fd, &packet, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    int taken = got < 0 ? -1 : take_descriptor(&packet);
    if (got > 0 && packet.msg_flags & (MSG_TRUNC | MSG_CTRUNC)) {
        errno = packet.msg_flags & MSG_TRUNC ? EMSGSIZE : EMFILE;
        got = -1;
    }
    if (taken >= 0 && (got <= 0 || !passed))
        close(taken);
    if (passed)
        *passed = got > 0 ? taken : -1;
    return got;
}
