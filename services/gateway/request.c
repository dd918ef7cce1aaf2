#include "services/gateway/request.h"

#include <openssl/crypto.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/memory.h"
#include "proto/jsonform.h"
#include "services/gateway/files.h"

void request_free(struct request *request)
{
    if (request->files)
        files_free(request->files);
    OPENSSL_cleanse(&request->exchange, sizeof request->exchange);
    buffer_free(&request->body);
    arena_free(&request->arena);
}

const char *request_header(struct request *request, const char *name)
{
    const char *value = MHD_lookup_connection_value(request->http, MHD_HEADER_KIND, name);
    size_t length = value ? strlen(value) : 0;
    /* RFC 9112 5.1. Before 1.0, the library leaves them at the end. */
    while (length && (value[length - 1] == ' ' || value[length - 1] == '\t'))
        length--;
    return arena_copy(&request->arena, value, length);
}

bool request_peer(const struct request *request, struct roster_peer *out)
{
    return roster_find(request->gateway->roster, request->connection->key, out, NULL);
}

struct msg_handoff request_handoff(const struct request *request, const char *kind)
{
    const struct connection *connection = request->connection;
    return (struct msg_handoff){.kind = kind,
                                .job = request->job,
                                .peer = request->permit.peer.name,
                                .tls_sha256 = request->permit.peer.tls_sha256,
                                .may_read = request->permit.may_read,
                                .may_write = request->permit.may_write,
                                .route = connection->admission.class,
                                .link = wire_name(connection->admission.link),
                                .interface = connection->admission.interface,
                                .tls = connection->ssl != NULL};
}

void request_send(struct request *request, unsigned status, struct MHD_Response *response)
{
    request->answered = true;
    if (!response)
        return;
    /* One request a connection, so that each is admitted by the links and the config of its time.
     */
    if (status != MHD_HTTP_SWITCHING_PROTOCOLS)
        MHD_add_response_header(response, MHD_HTTP_HEADER_CONNECTION, "close");
    if (status == MHD_HTTP_UNAUTHORIZED)
        MHD_add_response_header(response, MHD_HTTP_HEADER_WWW_AUTHENTICATE, TICKET_BEARER);
    request->queued = MHD_queue_response(request->http, status, response) == MHD_YES;
    MHD_destroy_response(response);
}

struct MHD_Response *request_json(const struct schema *schema, const void *message)
{
    char *line = jsonform_line(jsonform_encode(schema, message, false));
    char *text = memory_format("%s\n", line);
    struct MHD_Response *response =
        MHD_create_response_from_buffer(strlen(text), text, MHD_RESPMEM_MUST_COPY);
    free(text);
    free(line);
    if (response)
        MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, "application/json");
    return response;
}

void request_answer(struct request *request, const struct schema *schema, const void *message)
{
    request_send(request, MHD_HTTP_OK, request_json(schema, message));
}
