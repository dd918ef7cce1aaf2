/* `PUT` and `GET /v1/files`. The gateway checks the ticket and carries the body; transfer judges
 * the path and touches the file. */
#pragma once

#include "services/gateway/request.h"

/* Answers at once if the file will not be taken, so that its body need not be sent. */
void file_api_put_begin(struct request *request);
/* False to drop the connection. */
bool file_api_put_take(struct request *request, const char *bytes, size_t size);
void file_api_put_end(struct request *request);

void file_api_get(struct request *request);
/* Before file_api_put_end, this tells transfer that the body was cut. */
void file_api_free(struct files *files);
