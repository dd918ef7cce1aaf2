#include "services/gateway/stream_api.h"

#include <poll.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/ipc/handoff.h"
#include "lib/net/timed_io.h"
#include "lib/net/tls.h"
#include "lib/os/random.h"
#include "lib/os/socket.h"
#include "lib/os/thread.h"
#include "services/gateway/ticket_auth.h"
#include "services/gateway/tls_proxy.h"

/* libmicrohttpd holds only a copy of the socket, or one end of a pair, and closes just that. */
static void on_upgraded(void *context, struct MHD_Connection *http, void *state, const char *extra,
                        size_t extra_size, MHD_socket socket,
                        struct MHD_UpgradeResponseHandle *handle)
{
    (void)http, (void)state, (void)extra, (void)socket;
    struct request *request = context;
    request->upgraded = !extra_size;
    if (extra_size)
        connection_refuse(request->connection, REFUSAL_BAD_REQUEST,
                          "it sent bytes before the stream's challenge");
    MHD_upgrade_action(handle, MHD_UPGRADE_ACTION_CLOSE);
}

static void send_upgrade(struct request *request, unsigned status, struct MHD_Response *response)
{
    if (response)
        MHD_add_response_header(response, MHD_HTTP_HEADER_UPGRADE, TICKET_UPGRADE);
    /* RFC 9110 7.8. The library adds it only to a 101. */
    if (response && status != MHD_HTTP_SWITCHING_PROTOCOLS)
        MHD_add_response_header(response, MHD_HTTP_HEADER_CONNECTION, "upgrade");
    request_send(request, status, response);
}

/* Only TLS gives a nonce that is fresh without being sent, so in plain the header is passed over.
 */
static bool read_early(struct request *request)
{
    const char *hex = request_header(request, TICKET_EARLY_HEADER);
    size_t size = strlen(hex) / 2;
    if (!*hex || !request->connection->ssl)
        return true;
    uint8_t *bytes = arena_alloc(&request->arena, size + 1);
    if (size < TICKET_MAC_SIZE || size > TICKET_MAC_SIZE + TICKET_EARLY_MAX ||
        !text_unhex(bytes, size, hex))
        return request_refuse(request, MHD_HTTP_BAD_REQUEST, REFUSAL_BAD_REQUEST,
                              TICKET_EARLY_HEADER " must be a proof and at most 4 KiB, in hex");
    request->early = (struct blob){bytes, size};
    return true;
}

void stream_api_answer(struct request *request)
{
    static const struct msg_refusal wrong = {"this node speaks `Upgrade: " TICKET_UPGRADE "`"};
    if (!ticket_auth_stream(request) || !read_early(request))
        return;
    /* RFC 9110 7.8: HTTP/1.0 has no upgrade. */
    if (request->is_http_1_0 ||
        strcasecmp(request_header(request, MHD_HTTP_HEADER_UPGRADE), TICKET_UPGRADE) != 0)
        send_upgrade(request, MHD_HTTP_UPGRADE_REQUIRED, request_json(schema_refusal(), &wrong));
    else if (!ipc_instance(request->gateway->daemon->ipc, "transfer"))
        request_fail(request, MHD_HTTP_SERVICE_UNAVAILABLE, "its transfer service is not running");
    else
        send_upgrade(request, MHD_HTTP_SWITCHING_PROTOCOLS,
                     MHD_create_response_for_upgrade(on_upgraded, request));
}

static bool challenge(struct request *request)
{
    const struct connection *connection = request->connection;
    struct ticket_exchange *exchange = &request->exchange;
    struct timed_io io = {connection->fd, connection->ssl, connection->arrived + UNPROVEN_MS,
                          connection->wakeup};
    struct ticket_challenge ours;
    uint8_t theirs[TICKET_MAC_SIZE];
    struct error error;
    if (request->early.size)
        memcpy(theirs, request->early.data, sizeof theirs);
    if (!request->early.size || !tls_export(connection->ssl, TICKET_EARLY_LABEL,
                                            exchange->gateway_nonce, TICKET_NONCE_SIZE))
        random_bytes(exchange->gateway_nonce, TICKET_NONCE_SIZE);
    memcpy(ours.nonce, exchange->gateway_nonce, sizeof ours.nonce);
    ticket_prove(exchange, TICKET_STEP_GATEWAY, ours.proof);
    if (!timed_io_write(&io, &ours, sizeof ours, &error) ||
        (!request->early.size && !timed_io_read(&io, theirs, sizeof theirs, &error))) {
        log_debug("a stream ended before its proof: %s", error.text);
        return false;
    }
    bool proven = ticket_is_proof(exchange, TICKET_STEP_DIALER, theirs);
    if (!proven)
        connection_refuse(connection, REFUSAL_TICKET, "it cannot prove that it holds the ticket");
    return proven;
}

static bool pass_socket(struct request *request, int transfer, struct error *error)
{
    struct msg_handoff handoff = request_handoff(request, "stream");
    struct connection *connection = request->connection;
    bool given = connection_give_away(connection);
    bool ok = !given || handoff_send(transfer, schema_handoff(), &handoff, connection->fd, error);
    /* Our copy must stay open until transfer has its own, and then it hangs up. */
    struct timed_io io = {transfer, NULL, clock_ms() + UNPROVEN_MS, connection->wakeup};
    if (given && ok)
        timed_io_wait(&io, POLLIN, error);
    close(transfer);
    return ok;
}

static void pass_first_bytes(struct blob early, struct ring *ring)
{
    _Static_assert(TICKET_EARLY_MAX <= RING_SIZE, "they must fit a new ring");
    if (early.size <= TICKET_MAC_SIZE)
        return;
    size_t size = early.size - TICKET_MAC_SIZE;
    memcpy(ring_writable(ring, &(size_t){0}), early.data + TICKET_MAC_SIZE, size);
    ring_produce(ring, size);
}

static bool pass_plaintext(struct request *request, int transfer, struct error *error)
{
    struct msg_handoff handoff = request_handoff(request, "stream");
    int memory;
    struct ring *ring = ring_create(transfer, &memory, error);
    if (!ring) {
        close(transfer);
        return false;
    }
    pass_first_bytes(request->early, ring);
    bool ok = handoff_send(transfer, schema_handoff(), &handoff, memory, error);
    close(memory);
    if (ok)
        tls_proxy_to_ring(request->connection, ring);
    else
        ring_close(ring);
    return ok;
}

void stream_api_run(struct request *request)
{
    static struct log_limit failures;
    struct connection *connection = request->connection;
    struct gateway *gateway = request->gateway;
    struct error error;
    log_job(request->job);
    /* libmicrohttpd has set these its own way. */
    socket_cork(connection->fd, false);
    socket_tune_stream(connection->fd);
    if (!challenge(request) ||
        !connection_prove(connection, &request->rights.peer, request->job, &error))
        return;
    thread_set_name("tls stream");
    connection->stage = CONNECTION_STREAM;
    if (gateway_job_is_new(gateway, request->job, connection->admission.interface))
        log_info("streams from %s at %s on %s (%s, %s)", request->rights.peer.name,
                 address_format(&connection->info.remote).text, connection->admission.interface,
                 connection->admission.class, connection->ssl ? "TLS" : "plain");
    int transfer = handoff_connect(gateway->daemon->ipc, &error);
    gateway->streams += transfer >= 0;
    bool ok = transfer >= 0 &&
              (connection->ssl ? pass_plaintext : pass_socket)(request, transfer, &error);
    if (!ok && log_allow(&failures))
        log_warn("dropped a stream from %s: %s", request->rights.peer.name, error.text);
}
