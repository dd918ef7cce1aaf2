/* What HTTP/1.1 requires of a server and libmicrohttpd leaves to it. */
#pragma once

#include "services/gateway/request.h"

/* Why the request's head must get a 400, or NULL. */
const char *protocol_flaw(struct request *request);
/* The path of a request target, which may be a whole URL (RFC 9112 3.2.2). */
const char *protocol_path(const char *target);
/* The status that the request's conditions call for in place of success, 304 or 412; else 0.
 * `etag` is NULL for a file that does not exist. */
unsigned protocol_precondition(struct request *request, const char *etag);
