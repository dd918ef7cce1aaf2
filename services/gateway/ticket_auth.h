/* Checks the ticket of a request that touches files, and whether its wire may carry them. On
 * success request->rights is set; else the request has been answered. May block for REFRESH_MS. */
#pragma once

#include "services/gateway/request.h"

/* `Authorization: Bearer TICKET`. */
bool ticket_auth_bearer(struct request *request);
/* `Authorization: Fourwire ...`, which also fills request->exchange. This much can be replayed: the
 * caller has yet to answer the challenge. */
bool ticket_auth_stream(struct request *request);
