/* A TLS connection that moves bytes both ways without blocking: what the relay and the pump share.
 * For the connection's thread. */
#pragma once

#include <poll.h>

#include "services/gateway/connection.h"

struct tunnel_side {
    short wants; /* the poll event that it is stuck for, or 0 */
    bool over;
};

struct tunnel {
    const struct connection *connection;
    struct tunnel_side in, out;
};

/* Both return how much they moved. If that is less than `size`, the side is stuck or over. Once
 * `out` is over, all that is written is dropped. */
size_t tunnel_read(struct tunnel *tunnel, uint8_t *out, size_t size);
size_t tunnel_write(struct tunnel *tunnel, const uint8_t *bytes, size_t size);
/* Sends the records that were gathered, unless `out` gets stuck. */
void tunnel_flush(struct tunnel *tunnel);

/* Sleeps until a stuck side can go on or `other` is ready. False if the time ran out (-1 is never)
 * or the connection was cut. */
bool tunnel_wait(struct tunnel *tunnel, struct pollfd *other, int timeout_ms);
/* Lets stuck sides try again, for a caller that is too busy to wait. */
void tunnel_retry(struct tunnel *tunnel);
/* Sends these last bytes and closes TLS, dropping what comes in. Blocks. */
void tunnel_finish(struct tunnel *tunnel, const uint8_t *bytes, size_t size, int64_t deadline);
