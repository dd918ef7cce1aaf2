#include "services/transfer/client/connector.h"

#include <inttypes.h>
#include <openssl/crypto.h>
#include <string.h>

#include "lib/base/text.h"
#include "proto/candidate.h"

struct connector connector_of(const struct msg_route *route, const struct msg_candidate *candidate)
{
    struct connector connector = {.index = (unsigned)candidate->index,
                                  .streams = (unsigned)candidate->streams,
                                  .rtt_ms = (int)candidate->rtt_ms,
                                  .port = (uint16_t)candidate->port,
                                  .tls = candidate->tls};
    text_copy(connector.interface, sizeof connector.interface, candidate->interface);
    text_copy(connector.address, sizeof connector.address, candidate->address);
    text_copy(connector.kind, sizeof connector.kind, candidate->kind);
    text_copy(connector.link, sizeof connector.link, candidate->link);
    text_copy(connector.tls_sha256, sizeof connector.tls_sha256, route->tls_sha256);
    return connector;
}

struct control_target connector_target(const struct connector *connector)
{
    struct control_target target = {.interface = connector->interface,
                                    .index = connector->index,
                                    .port = connector->port,
                                    .tls_sha256 = connector->tls_sha256};
    address_parse(connector->address, &target.address);
    return target;
}

bool connector_find(struct context *ctx, const char *peer, struct connector *out,
                    struct error *error)
{
    struct arena arena = {0};
    struct msg_route route;
    const struct msg_candidate *found = NULL;
    if (ipc_router_route(&(struct ipc_caller){.ipc = ctx->ipc,
                                              .arena = &arena,
                                              .error = error,
                                              .timeout_ms = CONTROL_ROUTE_CALL_MS},
                         &(struct msg_route_query){.peer = peer, .fresh = true, .patient = true},
                         &route)) {
        found = candidate_chosen(&route);
        if (found)
            *out = connector_of(&route, found);
        else
            connector_explain(&route, error);
    }
    arena_free(&arena);
    return found != NULL;
}

void connector_explain(const struct msg_route *route, struct error *error)
{
    error_set(error, route->fault == FAULT_UNTRUSTED ? FAULT_UNTRUSTED : FAULT_UNREACHABLE,
              "no route to %s: %s", route->peer, route->reason);
}

struct stream *connector_dial(struct context *ctx, struct connector *connector, const char *job,
                              int cancel, int timeout_ms, struct error *error)
{
    char ticket[LIMIT_TICKET + 1];
    struct dial_request request = {.target = connector_target(connector),
                                   .ticket = ticket,
                                   .job = job,
                                   .timeout_ms = timeout_ms,
                                   .cancel = cancel};
    struct dial_stream dialled;
    enum dial_result result = DIAL_FAILED;
    for (bool fresh = false, doubted = false;
         context_ticket(ctx, &request.target, job, fresh, ticket, error);) {
        request.tls = connector->tls ? ctx->tls : NULL;
        result = dial_open(&request, &dialled, error);
        if (result == DIAL_STALE_TICKET && !fresh)
            fresh = true;
        else if (result == DIAL_NEEDS_TLS && !connector->tls)
            connector->tls = true;
        else if (result == DIAL_FAILED && error->fault == FAULT_UNTRUSTED && !request.tls &&
                 !doubted)
            doubted = true; /* nothing checks a plain proof on the wire, so it may be mere damage */
        else
            break;
    }
    OPENSSL_cleanse(ticket, sizeof ticket);
    return result == DIAL_OPEN ? stream_new(channel_over_socket(dialled.fd, dialled.ssl), error)
                               : NULL;
}

bool connector_greet(struct stream *stream, const struct msg_frame_job *job, int timeout_ms,
                     struct msg_frame_welcome *welcome, struct error *error)
{
    struct frame frame;
    stream_put(stream, FRAME_JOB, job);
    if (!stream_expect(stream, FRAME_WELCOME, &frame, timeout_ms)) {
        *error = stream->error;
        return false;
    }
    *welcome = frame.as.welcome;
    return welcome->version == FRAME_VERSION ||
           error_set(error, FAULT_USAGE,
                     "the peer speaks version %" PRIu64 " of the stream protocol and this node %d; "
                     "upgrade the older one",
                     welcome->version, FRAME_VERSION);
}
