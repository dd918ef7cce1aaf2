/* Carries the plaintext of a TLS connection: a request to libmicrohttpd, a stream to transfer. For
 * the connection's thread. */
#pragma once

#include "lib/ipc/ring.h"
#include "services/gateway/connection.h"

/* Copies one request and its answer. Returns when libmicrohttpd has closed its end and all that it
 * wrote has left, or when the connection is lost. TLS stays open. `inner` is non-blocking, and
 * stays the caller's. */
void tls_proxy_to_http(const struct connection *connection, int inner);

/* Decrypts straight into the ring and encrypts straight from it, until the caller or transfer
 * closes, or the connection is cut. All that either end wrote before it closed reaches the other.
 * Closes the ring. */
void tls_proxy_to_ring(const struct connection *connection, struct ring *ring);
