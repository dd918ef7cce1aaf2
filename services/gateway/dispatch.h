/* The table of HTTP routes, and the three steps of a request. */
#pragma once

#include "services/gateway/request.h"

/* When the head has come. It may answer. */
void dispatch_begin(struct request *request, const char *method, const char *path);
/* For each piece of the body. False to drop the connection. */
bool dispatch_take(struct request *request, const char *bytes, size_t size);
/* When the request is whole. It answers. */
void dispatch_end(struct request *request);
