#include "services/gateway/tunnel.h"

#include <errno.h>
#include <openssl/err.h>

#include "lib/base/clock.h"
#include "lib/net/tls.h"

static bool can_go(const struct tunnel_side *side)
{
    return !side->wants && !side->over;
}

size_t tunnel_read(struct tunnel *tunnel, uint8_t *out, size_t size)
{
    size_t done = 0;
    while (done < size && can_go(&tunnel->in)) {
        size_t got = tls_read(tunnel->connection->ssl, out + done, size - done, &tunnel->in.wants);
        tunnel->in.over = !got && !tunnel->in.wants;
        done += got;
    }
    return done;
}

size_t tunnel_write(struct tunnel *tunnel, const uint8_t *bytes, size_t size)
{
    size_t done = 0;
    while (done < size && can_go(&tunnel->out)) {
        size_t sent =
            tls_write(tunnel->connection->ssl, bytes + done, size - done, &tunnel->out.wants);
        tunnel->out.over = !sent && !tunnel->out.wants;
        done += sent;
    }
    return tunnel->out.over ? size : done;
}

void tunnel_flush(struct tunnel *tunnel)
{
    if (can_go(&tunnel->out) && tls_flush(tunnel->connection->ssl) < 0)
        tunnel->out = errno == EAGAIN ? (struct tunnel_side){.wants = POLLOUT}
                                      : (struct tunnel_side){.over = true};
}

bool tunnel_wait(struct tunnel *tunnel, struct pollfd *other, int timeout_ms)
{
    /* A socket that is asked for nothing is left out: a hang-up would end every wait at once. */
    short events = (short)(tunnel->in.wants | tunnel->out.wants);
    struct pollfd fds[] = {{events ? tunnel->connection->fd : -1, events, 0},
                           {tunnel->connection->wakeup, POLLIN, 0},
                           {other->events ? other->fd : -1, other->events, 0}};
    int ready = poll(fds, 3, timeout_ms);
    other->revents = fds[2].revents;
    if (fds[0].revents & (tunnel->in.wants | POLLERR | POLLHUP))
        tunnel->in.wants = 0;
    if (fds[0].revents & (tunnel->out.wants | POLLERR | POLLHUP))
        tunnel->out.wants = 0;
    return ready != 0 && !fds[1].revents;
}

void tunnel_retry(struct tunnel *tunnel)
{
    tunnel->in.wants = tunnel->out.wants = 0;
}

/* The caller may not read until it has written, so what it writes must go somewhere. */
static bool wait_to_write(struct tunnel *tunnel, int64_t deadline)
{
    uint8_t unwanted[TLS_RECORD_SIZE];
    bool more = tunnel_read(tunnel, unwanted, sizeof unwanted) == sizeof unwanted;
    int64_t left = deadline - clock_ms();
    if (more)
        tunnel_retry(tunnel);
    return left > 0 && !tunnel->connection->cut &&
           (more || tunnel_wait(tunnel, &(struct pollfd){0}, (int)left));
}

void tunnel_finish(struct tunnel *tunnel, const uint8_t *bytes, size_t size, int64_t deadline)
{
    tunnel_retry(tunnel);
    for (size_t done = 0;;) {
        done += tunnel_write(tunnel, bytes + done, size - done);
        tunnel_flush(tunnel);
        if (!tunnel->out.wants)
            break;
        if (!wait_to_write(tunnel, deadline))
            return;
    }
    /* HTTP and the frames both say where they end, so the alert need not be waited for. */
    if (!tunnel->out.over && SSL_shutdown(tunnel->connection->ssl) < 0)
        ERR_clear_error();
}
