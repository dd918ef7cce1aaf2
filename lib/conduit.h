/* A short exchange on a non-blocking socket, plain or TLS, written as blocking calls that share one
 * deadline. A call fails with FAULT_UNREACHABLE, and error->number is 0 if the other end closed,
 * ETIMEDOUT, ECANCELED, EPROTO for a fault in TLS, or the socket's error. */
#pragma once

#include <openssl/types.h>
#include <stddef.h>
#include <stdint.h>

#include "lib/error.h"

struct conduit {
    int fd;
    SSL *ssl;         /* NULL if plain */
    int64_t deadline; /* on clock_ms */
    int cancel;       /* a descriptor that ends any wait when it is readable, or -1 */
};

/* `events` as for poll. */
bool conduit_wait(const struct conduit *conduit, short events, struct error *error);
bool conduit_handshake(const struct conduit *conduit, struct error *error);
bool conduit_write(const struct conduit *conduit, const void *bytes, size_t size,
                   struct error *error);
/* Exactly `size` bytes. */
bool conduit_read(const struct conduit *conduit, void *out, size_t size, struct error *error);
/* From 1 to `size` bytes; 0 on failure. */
size_t conduit_read_some(const struct conduit *conduit, void *out, size_t size,
                         struct error *error);
