/* Reaching a peer's transfer over one candidate: ticket, dial, and the first two frames. */
#pragma once

#include "services/transfer/common/context.h"
#include "services/transfer/stream/stream.h"

#define CONNECTOR_TIMEOUT_MS 5000
#define CONNECTOR_FAR_MS 5 /* a round trip that is worth a thread to save */

/* One of the router's candidates, copied so that it outlives the route. */
struct connector {
    char interface[LIMIT_INTERFACE + 1], address[LIMIT_ADDRESS + 1];
    char kind[LIMIT_WORD + 1], link[LIMIT_WORD + 1];
    char tls_sha256[LIMIT_FINGERPRINT + 1];
    unsigned index, streams;
    int rtt_ms;
    uint16_t port;
    bool tls;
};

struct connector connector_of(const struct msg_route *route, const struct msg_candidate *candidate);
/* Points into the connector. */
struct control_target connector_target(const struct connector *connector);
/* The error for a route on which nothing works. */
void connector_explain(const struct msg_route *route, struct error *error);
/* Asks the router for the best that works. Blocks. */
bool connector_find(struct context *ctx, const char *peer, struct connector *out,
                    struct error *error);

/* Blocks, until `cancel` (may be -1) is readable. If the gateway refuses plain, the connector is
 * changed to TLS. */
struct stream *connector_dial(struct context *ctx, struct connector *connector, const char *job,
                              int cancel, int timeout_ms, struct error *error);
/* The same, but the job frame goes with the request where it can, which saves a round trip. Once
 * connected, it asks for nothing until `proceed` (may be -1) is readable. */
struct stream *connector_dial_job(struct context *ctx, struct connector *connector,
                                  const struct msg_frame_job *job, int cancel, int proceed,
                                  struct error *error);
/* `job` is NULL after connector_dial_job. The welcome is valid until the stream is read again. */
bool connector_greet(struct stream *stream, const struct msg_frame_job *job, int timeout_ms,
                     struct msg_frame_welcome *welcome, struct error *error);
