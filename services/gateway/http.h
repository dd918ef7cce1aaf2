/* libmicrohttpd, with no listener and no TLS of its own. Each request has one of its threads, so a
 * route may block. */
#pragma once

#include "services/gateway/request.h"

struct http *http_open(struct error *error);
/* Once no http_serve is running. */
void http_close(struct http *http);
/* Serves the connection's one request. Returns when libmicrohttpd has let go of it, and leaves the
 * socket and its TLS open. */
void http_serve(struct http *http, struct request *request);

/* Called when a request's head has come, and by the fuzzer. It may answer. */
void http_begin(struct request *request, const char *method, const char *path);
