#include "lib/net/timed_io.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>

#include "lib/base/clock.h"
#include "lib/net/tls.h"

static bool fail(struct error *error, int number, const char *why)
{
    error_set(error, FAULT_UNREACHABLE, "%s", why);
    error->number = number;
    if (number == ETIMEDOUT || number == ECANCELED)
        error->cause = number == ETIMEDOUT ? CAUSE_TIMED_OUT : CAUSE_CANCELLED;
    else if (!number || number == ECONNRESET)
        error->cause = CAUSE_CLOSED;
    return false;
}

bool timed_io_wait(const struct timed_io *io, short events, struct error *error)
{
    for (int64_t left; (left = io->deadline - clock_ms()) > 0;) {
        struct pollfd fds[] = {{io->fd, events, 0}, {io->cancel, POLLIN, 0}};
        if (poll(fds, 2, left < INT32_MAX ? (int)left : INT32_MAX) > 0)
            return !fds[1].revents || fail(error, ECANCELED, "cancelled");
    }
    return fail(error, ETIMEDOUT, "no answer in time");
}

/* After a call that moved nothing: true once it is worth making again. */
static bool retry(const struct timed_io *io, ssize_t result, short events, struct error *error)
{
    const char *why = NULL;
    if (io->ssl)
        events = tls_wants(io->ssl, (int)result, &why);
    else if (result == 0)
        return fail(error, 0, "the connection was closed");
    else if (errno != EAGAIN && errno != EINTR)
        events = 0;
    if (events)
        return timed_io_wait(io, events, error);
    int cause = errno;
    return fail(error, cause, why ? why : strerror(cause));
}

bool timed_io_handshake(const struct timed_io *io, struct error *error)
{
    for (int result; (result = SSL_do_handshake(io->ssl)) != 1;) {
        if (!retry(io, result, POLLIN, error))
            return false;
    }
    return true;
}

static int one_call(size_t size)
{
    return size < INT32_MAX ? (int)size : INT32_MAX;
}

bool timed_io_write(const struct timed_io *io, const void *bytes, size_t size, struct error *error)
{
    for (const char *next = bytes; size;) {
        ssize_t sent = io->ssl ? SSL_write(io->ssl, next, one_call(size))
                               : send(io->fd, next, size, MSG_NOSIGNAL);
        if (sent > 0) {
            next += sent;
            size -= (size_t)sent;
        } else if (!retry(io, sent, POLLOUT, error)) {
            return false;
        }
    }
    while (io->ssl && tls_flush(io->ssl) < 0) {
        if (errno != EAGAIN)
            return fail(error, errno, "the connection broke");
        if (!timed_io_wait(io, POLLOUT, error))
            return false;
    }
    return true;
}

size_t timed_io_read_some(const struct timed_io *io, void *out, size_t size, struct error *error)
{
    for (;;) {
        ssize_t got = io->ssl ? SSL_read(io->ssl, out, one_call(size)) : recv(io->fd, out, size, 0);
        if (got > 0)
            return (size_t)got;
        if (!retry(io, got, POLLIN, error))
            return 0;
    }
}

bool timed_io_read(const struct timed_io *io, void *out, size_t size, struct error *error)
{
    for (size_t have = 0, got; have < size; have += got) {
        got = timed_io_read_some(io, (char *)out + have, size - have, error);
        if (!got)
            return false;
    }
    return true;
}
