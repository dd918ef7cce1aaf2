/* Carries one request and its answer between a TLS connection and the socket pair that
 * libmicrohttpd reads. */
#pragma once

#include "services/gateway/connection.h"

/* Returns when libmicrohttpd has closed its end and all that it wrote has left, or when the
 * connection is lost. TLS stays open. `inner` is non-blocking, and stays the caller's. */
void relay_run(const struct connection *connection, int inner);
