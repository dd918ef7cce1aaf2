#include "lib/conduit.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>

#include "lib/clock.h"
#include "lib/tls.h"

static bool fail(struct error *error, int number, const char *why)
{
    error_set(error, FAULT_UNREACHABLE, "%s", why);
    error->number = number;
    return false;
}

bool conduit_wait(const struct conduit *conduit, short events, struct error *error)
{
    for (int64_t left; (left = conduit->deadline - clock_ms()) > 0;) {
        struct pollfd fds[] = {{conduit->fd, events, 0}, {conduit->cancel, POLLIN, 0}};
        if (poll(fds, 2, left < INT32_MAX ? (int)left : INT32_MAX) > 0)
            return !fds[1].revents || fail(error, ECANCELED, "cancelled");
    }
    return fail(error, ETIMEDOUT, "no answer in time");
}

/* After a call that moved nothing: true once it is worth making again. */
static bool retry(const struct conduit *conduit, ssize_t result, short events, struct error *error)
{
    const char *why = NULL;
    if (conduit->ssl)
        events = tls_wants(conduit->ssl, (int)result, &why);
    else if (result == 0)
        return fail(error, 0, "the connection was closed");
    else if (errno != EAGAIN && errno != EINTR)
        events = 0;
    if (events)
        return conduit_wait(conduit, events, error);
    int cause = errno;
    return fail(error, cause, why ? why : strerror(cause));
}

bool conduit_handshake(const struct conduit *conduit, struct error *error)
{
    for (int result; (result = SSL_do_handshake(conduit->ssl)) != 1;) {
        if (!retry(conduit, result, POLLIN, error))
            return false;
    }
    return true;
}

static int one_call(size_t size)
{
    return size < INT32_MAX ? (int)size : INT32_MAX;
}

bool conduit_write(const struct conduit *conduit, const void *bytes, size_t size,
                   struct error *error)
{
    for (const char *next = bytes; size;) {
        ssize_t sent = conduit->ssl ? SSL_write(conduit->ssl, next, one_call(size))
                                    : send(conduit->fd, next, size, MSG_NOSIGNAL);
        if (sent > 0) {
            next += sent;
            size -= (size_t)sent;
        } else if (!retry(conduit, sent, POLLOUT, error)) {
            return false;
        }
    }
    while (conduit->ssl && tls_flush(conduit->ssl) < 0) {
        if (errno != EAGAIN)
            return fail(error, errno, "the connection broke");
        if (!conduit_wait(conduit, POLLOUT, error))
            return false;
    }
    return true;
}

size_t conduit_read_some(const struct conduit *conduit, void *out, size_t size, struct error *error)
{
    for (;;) {
        ssize_t got = conduit->ssl ? SSL_read(conduit->ssl, out, one_call(size))
                                   : recv(conduit->fd, out, size, 0);
        if (got > 0)
            return (size_t)got;
        if (!retry(conduit, got, POLLIN, error))
            return 0;
    }
}

bool conduit_read(const struct conduit *conduit, void *out, size_t size, struct error *error)
{
    for (size_t have = 0, got; have < size; have += got) {
        got = conduit_read_some(conduit, (char *)out + have, size - have, error);
        if (!got)
            return false;
    }
    return true;
}
