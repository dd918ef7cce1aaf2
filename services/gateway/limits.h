/* Every limit and deadline of the gateway. docs/internals/gateway.md lists them. */
#pragma once

#include <stddef.h>

#define CONNECTIONS_MAX 1024
#define CONNECTIONS_PER_ADDRESS 512
/* TLS streams and file requests. Below the limit for an address, so that the peer's probes still
 * get in. */
#define CONNECTIONS_PER_PEER 480
/* Until it shows a ticket, a request can hold two threads and about 300 KiB. */
#define UNPROVEN_REQUESTS_MAX 512
#define UNKNOWN_CLIENT_REQUESTS_MAX 128
#define UNKNOWN_CLIENT_HANDSHAKES_BURST 512
#define UNKNOWN_CLIENT_HANDSHAKE_EVERY_MS 5
#define REQUEST_HEAD_MAX ((size_t)16384)
#define REQUEST_BODY_MAX ((size_t)16384)       /* of any request but a PUT */
#define DISCARDED_BODY_MAX ((size_t)256 << 20) /* of a PUT that has already failed */

#define UNPROVEN_MS 10000     /* from its arrival, for a connection that shows no ticket */
#define IDLE_MS 60000         /* for the body of a PUT or GET to move */
#define TRANSFER_MS 600000    /* for transfer to take, give or sync a body; disks can be slow */
#define LINGER_MS 1000        /* for a caller to close after its answer */
#define STREAM_FLUSH_MS 60000 /* for a stream's last bytes to leave */
#define INTRODUCTIONS_MS 1000 /* for discovery to ask the introducers about a caller */
#define REFRESH_MS 400        /* for discovery to ask a peer about a new cable */

#define INVITATIONS_MAX 16
#define INVITATION_MS 600000
