/* The one HTTP request of a connection, and the ways to answer it. */
#pragma once

#include <microhttpd.h>

#include "services/gateway/connection.h"

/* What a ticket allows its holder. */
struct ticket_rights {
    struct paired_peer peer;
    bool may_read, may_write;
};

struct request {
    struct gateway *gateway;
    struct connection *connection;
    struct MHD_Connection *http;
    struct arena arena;

    const struct http_route *route; /* in http.c */
    const char *method;
    bool is_http_1_0;
    const char *rest; /* of the path, after the route's; still percent-encoded */
    char job[LIMIT_WORD + 1];
    struct buffer body;
    bool answered;
    bool queued; /* libmicrohttpd took the answer */

    struct ticket_rights rights;
    struct ticket_exchange exchange; /* of a stream */
    struct blob early; /* its dialer's proof and first bytes, if the request had them */
    bool upgraded;
    struct files *files; /* of a PUT or GET */
};

void request_free(struct request *request);

/* Without the blanks around it; "" if it is absent. */
const char *request_header(struct request *request, const char *name);
/* False unless the caller showed the certificate of a paired node. */
bool request_peer(const struct request *request, struct paired_peer *out);
/* What transfer needs to know of the caller. */
struct msg_handoff request_handoff(const struct request *request, const char *kind);

/* `response` is taken over; with NULL the connection just closes. */
void request_send(struct request *request, unsigned status, struct MHD_Response *response);
struct MHD_Response *request_json(const struct schema *schema, const void *message);
void request_answer(struct request *request, const struct schema *schema, const void *message);

/* Both answer with an error, and return false. A refusal is also counted and logged. */
static inline bool request_fail(struct request *request, unsigned status, const char *why)
{
    request_send(request, status, request_json(schema_refusal(), &(struct msg_refusal){why}));
    return false;
}

static inline bool request_refuse(struct request *request, unsigned status, enum refusal reason,
                                  const char *why)
{
    connection_refuse(request->connection, reason, why);
    return request_fail(request, status, why);
}

/* What HTTP/1.1 requires of a server and libmicrohttpd leaves to it. */

/* Why the request's head must get a 400, or NULL. */
const char *request_flaw(struct request *request);
/* The path of a request target, which may be a whole URL (RFC 9112 3.2.2). */
const char *request_path(const char *target);
/* The status that the request's conditions call for in place of success, 304 or 412; else 0.
 * `etag` is NULL for a file that does not exist. */
unsigned request_precondition(struct request *request, const char *etag);
