#include "services/gateway/relay.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/memory.h"
#include "lib/net/tls.h"
#include "services/gateway/tunnel.h"

#define LANE_SIZE (8 * TLS_RECORD_SIZE)

/* One direction: filled when it is empty, then drained. */
struct lane {
    uint8_t *bytes;
    size_t start, end;
    bool over; /* the inner socket takes, or gives, no more */
};

struct relay {
    struct tunnel tunnel;
    struct pollfd inner;
    struct lane in, out;
};

static bool is_empty(const struct lane *lane)
{
    return lane->start == lane->end;
}

/* Both return whether anything moved. */
static bool carry_in(struct relay *relay)
{
    struct lane *lane = &relay->in;
    if (lane->over)
        return false;
    if (is_empty(lane)) {
        lane->start = 0;
        lane->end = tunnel_read(&relay->tunnel, lane->bytes, LANE_SIZE);
    }
    if (is_empty(lane)) {
        lane->over = relay->tunnel.in.over;
        if (lane->over)
            shutdown(relay->inner.fd, SHUT_WR);
        return false;
    }
    ssize_t sent =
        send(relay->inner.fd, lane->bytes + lane->start, lane->end - lane->start, MSG_NOSIGNAL);
    if (sent > 0)
        lane->start += (size_t)sent;
    else if (errno == EAGAIN)
        relay->inner.events |= POLLOUT;
    else
        lane->over = true;
    return sent > 0;
}

static bool carry_out(struct relay *relay)
{
    struct lane *lane = &relay->out;
    if (is_empty(lane) && !lane->over) {
        ssize_t got = recv(relay->inner.fd, lane->bytes, LANE_SIZE, 0);
        lane->start = 0;
        lane->end = got > 0 ? (size_t)got : 0;
        if (got < 0 && errno == EAGAIN)
            relay->inner.events |= POLLIN;
        else
            lane->over = got <= 0;
    }
    size_t sent = tunnel_write(&relay->tunnel, lane->bytes + lane->start, lane->end - lane->start);
    lane->start += sent;
    if (!sent)
        tunnel_flush(&relay->tunnel);
    return sent > 0;
}

static bool step(struct relay *relay)
{
    struct tunnel *tunnel = &relay->tunnel;
    relay->inner.events = 0;
    bool moved_in = carry_in(relay), moved_out = carry_out(relay);
    if (tunnel->connection->cut || tunnel->out.over || (relay->out.over && !tunnel->out.wants))
        return false;
    if (moved_in || moved_out)
        return true;
    /* Unless the caller is what we wait for, libmicrohttpd's own deadlines end the wait. */
    return tunnel_wait(tunnel, &relay->inner, tunnel->out.wants ? IDLE_MS : -1);
}

void relay_run(const struct connection *connection, int inner)
{
    if (!tls_read_ahead(connection->ssl) || !tls_gather_writes(connection->ssl))
        return;
    uint8_t *room = memory_resize(NULL, 2, LANE_SIZE);
    struct relay relay = {.tunnel.connection = connection,
                          .inner.fd = inner,
                          .in = {room, 0, connection->head.size, false},
                          .out = {room + LANE_SIZE, 0, 0, false}};
    memcpy(room, connection->head.data, connection->head.size);
    while (step(&relay))
        continue;
    free(room);
}
