/* A short exchange on a non-blocking socket, plain or TLS, written as blocking calls that share one
 * deadline. A call fails with FAULT_UNREACHABLE, and error->number is 0 if the other end closed,
 * ETIMEDOUT, ECANCELED, EPROTO for a fault in TLS, or the socket's error. */
#pragma once

#include <openssl/types.h>
#include <stddef.h>
#include <stdint.h>

#include "lib/base/error.h"

struct timed_io {
    int fd;
    SSL *ssl;         /* NULL if plain */
    int64_t deadline; /* on clock_ms */
    int cancel;       /* a descriptor that ends any wait when it is readable, or -1 */
};

/* `events` as for poll. */
bool timed_io_wait(const struct timed_io *io, short events, struct error *error);
bool timed_io_handshake(const struct timed_io *io, struct error *error);
bool timed_io_write(const struct timed_io *io, const void *bytes, size_t size, struct error *error);
/* Exactly `size` bytes. */
bool timed_io_read(const struct timed_io *io, void *out, size_t size, struct error *error);
/* From 1 to `size` bytes; 0 on failure. */
size_t timed_io_read_some(const struct timed_io *io, void *out, size_t size, struct error *error);
