/* Opens a stream to a peer's gateway: TCP on one interface, pinned TLS if the route needs it, the
 * HTTP upgrade, and each end's proof that it holds the ticket. Blocks; any thread may call it. */
#pragma once

#include <openssl/types.h>

#include "lib/net/control.h"

struct dial_request {
    struct control_target target;
    SSL_CTX *tls; /* from tls_client_context; NULL for a plain stream */
    const char *ticket;
    const char *job;
    int timeout_ms; /* CONTROL_ROUND_TRIPS are added */
    int cancel;     /* a descriptor that ends the wait when it is readable, or -1 */

    /* The rest is optional. */
    struct blob first; /* the stream's first bytes, which may go with the request */
    /* Called once TCP and TLS are up. `ticket` is not read before it has returned true. */
    bool (*await_ticket)(void *context, struct error *error);
    void *context;
};

enum dial_result {
    DIAL_OPEN,
    DIAL_FAILED,       /* error->fault says whether nothing answered or the key was wrong */
    DIAL_STALE_TICKET, /* 401: fetch another */
    DIAL_NEEDS_TLS,    /* the gateway does not allow this caller plain here */
};

/* The caller owns both. The socket is non-blocking with Nagle off, and no byte past the proofs has
 * been taken from it or from `ssl`, which reads ahead (see tls_read_ahead) and allows partial
 * writes. */
struct dial_stream {
    int fd;
    SSL *ssl;        /* NULL if plain */
    bool first_sent; /* else the caller sends them */
};

enum dial_result dial_open(const struct dial_request *request, struct dial_stream *out,
                           struct error *error);
