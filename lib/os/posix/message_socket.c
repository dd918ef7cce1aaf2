/* Messages on a stream socket. Each follows a header, which brings its descriptor. */
#include "lib/os/message_socket.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/os/socket.h"

/* A message is sent in one call, into a buffer with room for several, so its rest is seldom waited
 * for. If it takes longer than this, the connection is ended. */
#define REST_MS 1000
/* As many as a kernel passes at once. Darwin leaks those for which there is no room. */
#define PASSED_MAX 512

/* In this machine's byte order. */
struct header {
    uint16_t size;
    uint16_t passes; /* 1 with a descriptor */
};

struct frame {
    struct header header;
    char bytes[MESSAGE_SOCKET_MAX];
};

union rights {
    struct cmsghdr aligned;
    char bytes[sizeof(struct cmsghdr) + PASSED_MAX * sizeof(int)];
};

int message_socket_open(void)
{
    return socket_open(AF_UNIX, SOCK_STREAM);
}

bool message_socket_pair(int ends[2], bool blocking)
{
    if (!socket_pair(ends))
        return false;
    for (int i = 0; blocking && i < 2; i++)
        fcntl(ends[i], F_SETFL, 0);
    return true;
}

/* After half a message nothing more can be understood. */
static bool abandon(int fd, int cause)
{
    shutdown(fd, SHUT_RDWR);
    errno = cause;
    return false;
}

/* After a call that failed in the middle of a message: true if it is worth making again. */
static bool await_rest(int fd, short events, int64_t deadline)
{
    int64_t left = deadline - clock_ms();
    if (errno != EAGAIN && errno != EINTR)
        return abandon(fd, errno);
    if (left <= 0)
        return abandon(fd, ETIMEDOUT);
    poll(&(struct pollfd){.fd = fd, .events = events}, 1, (int)left);
    return true;
}

static ssize_t send_some(int fd, const void *bytes, size_t size, int passed)
{
    union rights rights = {.aligned = {.cmsg_len = CMSG_LEN(sizeof passed),
                                       .cmsg_level = SOL_SOCKET,
                                       .cmsg_type = SCM_RIGHTS}};
    struct msghdr packet = {.msg_iov = &(struct iovec){(void *)bytes, size}, .msg_iovlen = 1};
    if (passed >= 0) {
        packet.msg_control = rights.bytes;
        packet.msg_controllen = CMSG_SPACE(sizeof passed);
        memcpy(rights.bytes + CMSG_LEN(0), &passed, sizeof passed);
    }
    ssize_t sent = sendmsg(fd, &packet, MSG_NOSIGNAL);
    /* Darwin's word for a buffer that is too full for a descriptor. */
    if (sent < 0 && errno == EMSGSIZE)
        errno = EAGAIN;
    return sent;
}

bool message_socket_send(int fd, const void *bytes, size_t size, int passed)
{
    if (size > MESSAGE_SOCKET_MAX) {
        errno = EMSGSIZE;
        return false;
    }
    struct frame frame;
    frame.header = (struct header){(uint16_t)size, passed >= 0};
    memcpy(frame.bytes, bytes, size);
    size += sizeof frame.header;
    int64_t deadline = clock_ms() + REST_MS;
    for (size_t done = 0; done < size;) {
        ssize_t sent = send_some(fd, (char *)&frame + done, size - done, done ? -1 : passed);
        if (sent >= 0)
            done += (size_t)sent;
        else if (!done || !await_rest(fd, POLLOUT, deadline))
            return false;
    }
    return true;
}

/* Keeps a descriptor in `*taken` if that is still -1, and closes any others. */
static ssize_t receive_some(int fd, void *out, size_t size, int *taken)
{
    union rights rights;
    struct msghdr packet = {.msg_iov = &(struct iovec){out, size},
                            .msg_iovlen = 1,
                            .msg_control = rights.bytes,
                            .msg_controllen = sizeof rights.bytes};
    ssize_t got = recvmsg(fd, &packet, MSG_DONTWAIT);
    /* With its table full, Darwin drops the descriptor and fails, but keeps the bytes. */
    if (got < 0 && (errno == EMSGSIZE || errno == EMFILE))
        got = recvmsg(fd, &packet, MSG_DONTWAIT);
    if (got < 0)
        return errno == ECONNRESET ? 0 : -1;
    struct cmsghdr *control = CMSG_FIRSTHDR(&packet);
    if (!control || control->cmsg_level != SOL_SOCKET || control->cmsg_type != SCM_RIGHTS)
        return got;
    for (size_t i = 0; i < PASSED_MAX && CMSG_LEN((i + 1) * sizeof fd) <= control->cmsg_len; i++) {
        int passed;
        memcpy(&passed, rights.bytes + CMSG_LEN(i * sizeof passed), sizeof passed);
        if (*taken >= 0)
            close(passed);
        else
            fcntl(*taken = passed, F_SETFD, FD_CLOEXEC);
    }
    return got;
}

/* Reads no further than the frame's end. Returns 1 once it is whole, 0 after a hang-up, or -1. */
static int receive_frame(int fd, struct frame *frame, int *taken)
{
    int64_t deadline = clock_ms() + REST_MS;
    for (size_t done = 0, size = sizeof frame->header; done < size;) {
        ssize_t got = receive_some(fd, (char *)frame + done, size - done, taken);
        if (!got || (got < 0 && (!done || !await_rest(fd, POLLIN, deadline))))
            return (int)got;
        done += got > 0 ? (size_t)got : 0;
        if (done == sizeof frame->header)
            size = done + frame->header.size;
        if (size > sizeof *frame) {
            abandon(fd, EMSGSIZE);
            return -1;
        }
    }
    return 1;
}

ssize_t message_socket_receive(int fd, void *out, size_t size, int *passed)
{
    struct frame frame;
    frame.header = (struct header){0};
    int taken = -1;
    ssize_t got = receive_frame(fd, &frame, &taken);
    if (got > 0 && (frame.header.size > size || (frame.header.passes && taken < 0))) {
        errno = frame.header.size > size ? EMSGSIZE : EMFILE;
        got = -1;
    } else if (got > 0) {
        got = frame.header.size;
        memcpy(out, frame.bytes, frame.header.size);
    }
    if (taken >= 0 && (got <= 0 || !passed))
        close(taken);
    if (passed)
        *passed = got > 0 ? taken : -1;
    return got;
}
