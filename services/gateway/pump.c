/* Neither direction ever waits for the other: each moves what it can, and the thread sleeps only
 * when both are stuck. Transfer judges whether a stream is dead, and then closes the ring; that is
 * this sleep's deadline. */
#include "services/gateway/pump.h"

#include "lib/base/clock.h"
#include "lib/net/tls.h"
#include "proto/frame.h"
#include "services/gateway/tunnel.h"

/* Whole records: few enough to be in the cache when they are used, and enough for system calls and
 * wake-ups not to count. */
#define BATCH (8 * TLS_RECORD_SIZE)
/* How much of a full ring must be free again before the pump wakes. */
#define REFILL (5 * TLS_RECORD_SIZE)

_Static_assert(FRAME_MAX + REFILL <= RING_SIZE,
               "transfer could wait for the rest of a frame while the pump waits for room");

static size_t one_batch(size_t size)
{
    return size < BATCH ? size : BATCH;
}

/* Both return whether they could go on at once. */
static bool pump_in(struct tunnel *tunnel, struct ring *ring)
{
    size_t room;
    uint8_t *to = ring_writable(ring, &room);
    size_t got = tunnel_read(tunnel, to, one_batch(room));
    if (got)
        ring_produce(ring, got);
    return got == BATCH;
}

static bool pump_out(struct tunnel *tunnel, struct ring *ring)
{
    size_t size;
    const uint8_t *from = ring_readable(ring, &size);
    size_t sent = tunnel_write(tunnel, from, one_batch(size));
    if (sent)
        ring_consume(ring, sent);
    if (sent == size)
        tunnel_flush(tunnel);
    return sent == BATCH;
}

/* False if transfer has gone. */
static bool rest(struct tunnel *tunnel, struct ring *ring)
{
    /* A side that the socket does not hold up is held up by the ring. */
    if (!ring_arm(ring, tunnel->out.wants ? 0 : 1, tunnel->in.wants ? 0 : REFILL)) {
        tunnel_retry(tunnel);
        return true;
    }
    struct pollfd wakeup = {ring_wakeup_fd(ring), POLLIN, 0};
    tunnel_wait(tunnel, &wakeup, -1);
    return ring_disarm(ring, wakeup.revents != 0);
}

void pump_run(const struct connection *connection, struct ring *ring)
{
    struct tunnel tunnel = {.connection = connection};
    bool attached = true;
    while (attached && !connection->cut) {
        bool more_in = pump_in(&tunnel, ring), more_out = pump_out(&tunnel, ring);
        if (tunnel.in.over)
            break;
        if (more_in || more_out)
            tunnel_retry(&tunnel);
        else
            attached = rest(&tunnel, ring);
    }
    int64_t deadline = clock_ms() + STREAM_FLUSH_MS;
    if (!attached) {
        size_t size;
        const uint8_t *last = ring_readable(ring, &size);
        tunnel_finish(&tunnel, last, size, deadline);
    }
    ring_close(ring);
    if (!attached)
        connection_linger(connection, deadline);
}
