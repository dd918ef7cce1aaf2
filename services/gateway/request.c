#include "services/gateway/request.h"

#include <openssl/crypto.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "lib/base/memory.h"
#include "proto/jsonform.h"

void request_free(struct request *request)
{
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

bool request_peer(const struct request *request, struct paired_peer *out)
{
    return ticket_keys_find(request->gateway->ticket_keys, request->connection->key, out, NULL);
}

struct msg_handoff request_handoff(const struct request *request, const char *kind)
{
    const struct connection *connection = request->connection;
    return (struct msg_handoff){.kind = kind,
                                .job = request->job,
                                .peer = request->rights.peer.name,
                                .tls_sha256 = request->rights.peer.tls_sha256,
                                .may_read = request->rights.may_read,
                                .may_write = request->rights.may_write,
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

#define ALPHANUMERIC "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define TOKEN ALPHANUMERIC "!#$%&'*+-.^_`|~"
#define AUTHORITY ALPHANUMERIC "-._~%!$&'()*+,;=:[]"

struct header_counts {
    unsigned hosts, lengths, codings;
    bool malformed;
};

static enum MHD_Result count(void *context, enum MHD_ValueKind kind, const char *name,
                             const char *value)
{
    (void)kind;
    struct header_counts *header_counts = context;
    header_counts->hosts += strcasecmp(name, MHD_HTTP_HEADER_HOST) == 0;
    header_counts->lengths += strcasecmp(name, MHD_HTTP_HEADER_CONTENT_LENGTH) == 0;
    header_counts->codings += strcasecmp(name, MHD_HTTP_HEADER_TRANSFER_ENCODING) == 0;
    header_counts->malformed |=
        !*name || name[strspn(name, TOKEN)] || (value && strchr(value, '\r'));
    return MHD_YES;
}

const char *request_flaw(struct request *request)
{
    struct header_counts header_counts = {0};
    MHD_get_connection_values(request->http, MHD_HEADER_KIND, count, &header_counts);
    const char *host = request_header(request, MHD_HTTP_HEADER_HOST);
    /* RFC 9112 2.2 and 5.1. */
    if (header_counts.malformed)
        return "a header is malformed";
    /* RFC 9112 3.2, except that a request with none is served, as scripts may rely on that. */
    if (header_counts.hosts > 1 || host[strspn(host, AUTHORITY)])
        return "the Host header is repeated or malformed";
    /* RFC 9112 6.1 and 6.3. The library would go by the first, and so might store part of a file.
     */
    if (header_counts.lengths > 1 || header_counts.codings > (request->is_http_1_0 ? 0 : 1))
        return "the headers leave the body's length in doubt";
    return NULL;
}

const char *request_path(const char *target)
{
    const char *rest = strncasecmp(target, "http://", 7) == 0    ? target + 7
                       : strncasecmp(target, "https://", 8) == 0 ? target + 8
                                                                 : NULL;
    return rest ? rest + strcspn(rest, "/") : target;
}

struct condition {
    const char *header, *etag;
    bool weak; /* a weak tag may match (RFC 9110 8.8.3.2) */
    bool present, matched;
};

/* Our own tags hold no comma or blank, so splitting at those loses no match. */
static enum MHD_Result compare(void *context, enum MHD_ValueKind kind, const char *name,
                               const char *tag)
{
    (void)kind;
    struct condition *condition = context;
    if (!tag || strcasecmp(name, condition->header) != 0)
        return MHD_YES;
    condition->present = true;
    for (size_t length; condition->etag && *(tag += strspn(tag, ", \t")); tag += length) {
        if (condition->weak && strncmp(tag, "W/", 2) == 0)
            tag += 2;
        length = strcspn(tag, ", \t");
        condition->matched |=
            (length == 1 && *tag == '*') ||
            (length == strlen(condition->etag) && strncmp(tag, condition->etag, length) == 0);
    }
    return MHD_YES;
}

/* RFC 9110 13.2.2. No date is given out, so the conditions on dates do not apply. */
unsigned request_precondition(struct request *request, const char *etag)
{
    struct condition match = {.header = MHD_HTTP_HEADER_IF_MATCH, .etag = etag};
    struct condition none = {.header = MHD_HTTP_HEADER_IF_NONE_MATCH, .etag = etag, .weak = true};
    MHD_get_connection_values(request->http, MHD_HEADER_KIND, compare, &match);
    MHD_get_connection_values(request->http, MHD_HEADER_KIND, compare, &none);
    if (match.present && !match.matched)
        return MHD_HTTP_PRECONDITION_FAILED;
    return none.matched ? MHD_HTTP_NOT_MODIFIED : 0;
}
