/* The data path of a TLS stream: decrypts straight into the ring, and encrypts straight from it. */
#pragma once

#include "lib/ipc/ring.h"
#include "services/gateway/connection.h"

/* Runs until the caller or transfer closes, or the connection is cut. All that either end wrote
 * before it closed reaches the other. Closes the ring. */
void pump_run(const struct connection *connection, struct ring *ring);
