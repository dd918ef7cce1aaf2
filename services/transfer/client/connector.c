#include "services/transfer/client/connector.h"

#include <errno.h>
#include <inttypes.h>
#include <openssl/crypto.h>
#include <poll.h>
#include <string.h>

#include "lib/base/memory.h"
#include "lib/base/text.h"
#include "lib/os/thread.h"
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

/* A ticket that is being found. A new one takes three round trips. */
struct ticket_fetch {
    struct context *ctx;
    struct control_target target;
    const char *job;
    bool fresh;
    int cancel, proceed;
    pthread_t thread;
    bool running;
    /* The thread's, while it runs. */
    bool found;
    char ticket[LIMIT_TICKET + 1];
    struct error error;
};

static bool find_ticket(struct ticket_fetch *fetch)
{
    fetch->found = context_ticket(fetch->ctx, &fetch->target, fetch->job, fetch->fresh,
                                  fetch->ticket, &fetch->error);
    return fetch->found;
}

static void *fetch_ticket(void *fetch)
{
    find_ticket(fetch);
    return NULL;
}

static bool await_ticket(void *context, struct error *error)
{
    struct ticket_fetch *fetch = context;
    if (fetch->running)
        pthread_join(fetch->thread, NULL);
    fetch->running = false;
    if (!fetch->found)
        *error = fetch->error;
    return fetch->found;
}

/* It gives up before the gateway would. By its turn, the first stream has fetched the ticket. */
static bool await_turn(void *context, struct error *error)
{
    struct ticket_fetch *fetch = context;
    struct pollfd waits[] = {{fetch->cancel, POLLIN, 0}, {fetch->proceed, POLLIN, 0}};
    while (poll(waits, COUNT_OF(waits), CONNECTOR_TIMEOUT_MS) < 0 && errno == EINTR)
        continue;
    if (waits[0].revents || !waits[1].revents)
        return error_fail(error, CAUSE_CANCELLED, "it was given up");
    find_ticket(fetch);
    return await_ticket(fetch, error);
}

/* On a far wire the connection is made while the ticket is fetched. */
static enum dial_result dial_once(struct ticket_fetch *fetch, bool far,
                                  const struct dial_request *request, struct dial_stream *out,
                                  struct error *error)
{
    if (fetch->proceed >= 0)
        return dial_open(request, out, error);
    fetch->running = far && thread_start(&fetch->thread, "ticket", fetch_ticket, fetch, error);
    bool may_dial = fetch->running || find_ticket(fetch);
    enum dial_result result = may_dial ? dial_open(request, out, error) : DIAL_FAILED;
    return await_ticket(fetch, error) ? result : DIAL_FAILED;
}

/* The caller fills `job`, `timeout_ms`, `cancel` and `first` of the request. */
static struct stream *dial(struct context *ctx, struct connector *connector,
                           struct dial_request request, int proceed, bool *first_sent,
                           struct error *error)
{
    struct ticket_fetch fetch = {.ctx = ctx,
                                 .target = connector_target(connector),
                                 .job = request.job,
                                 .cancel = request.cancel,
                                 .proceed = proceed};
    request.target = fetch.target;
    request.ticket = fetch.ticket;
    request.await_ticket = proceed < 0 ? await_ticket : await_turn;
    request.context = &fetch;
    struct dial_stream dialled = {.fd = -1};
    enum dial_result result;
    for (bool doubted = false;;) {
        request.tls = connector->tls ? ctx->tls : NULL;
        result =
            dial_once(&fetch, connector->rtt_ms >= CONNECTOR_FAR_MS, &request, &dialled, error);
        if (result == DIAL_STALE_TICKET && !fetch.fresh)
            fetch.fresh = true;
        else if (result == DIAL_NEEDS_TLS && !connector->tls)
            connector->tls = true;
        else if (result == DIAL_FAILED && fetch.found && error->fault == FAULT_UNTRUSTED &&
                 !request.tls && !doubted)
            doubted = true; /* nothing checks a plain proof on the wire, so it may be mere damage */
        else
            break;
    }
    OPENSSL_cleanse(fetch.ticket, sizeof fetch.ticket);
    *first_sent = dialled.first_sent;
    return result == DIAL_OPEN ? stream_new(channel_over_socket(dialled.fd, dialled.ssl), error)
                               : NULL;
}

struct stream *connector_dial(struct context *ctx, struct connector *connector, const char *job,
                              int cancel, int timeout_ms, struct error *error)
{
    struct dial_request request = {.job = job, .timeout_ms = timeout_ms, .cancel = cancel};
    return dial(ctx, connector, request, -1, &(bool){false}, error);
}

struct stream *connector_dial_job(struct context *ctx, struct connector *connector,
                                  const struct msg_frame_job *job, int cancel, int proceed,
                                  struct error *error)
{
    struct buffer frame = {0};
    frame_encode(FRAME_JOB, job, 0, &frame);
    struct dial_request request = {.job = job->id,
                                   .timeout_ms = CONNECTOR_TIMEOUT_MS,
                                   .cancel = cancel,
                                   .first = {frame.data, frame.size}};
    bool sent;
    struct stream *stream = dial(ctx, connector, request, proceed, &sent, error);
    if (stream && !sent)
        stream_put(stream, FRAME_JOB, job);
    buffer_free(&frame);
    return stream;
}

bool connector_greet(struct stream *stream, const struct msg_frame_job *job, int timeout_ms,
                     struct msg_frame_welcome *welcome, struct error *error)
{
    struct frame frame;
    if (job)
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
