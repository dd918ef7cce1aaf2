/* Admits connections, holds each on the loop until a whole request head has come, and then gives it
 * a thread. It enforces the limits and the deadline of connections that have shown no ticket. At a
 * limit, a client from an unknown address never evicts one from a known peer address. */
#pragma once

#include "services/gateway/gateway.h"

/* A listeners_fn, whose context is the gateway. */
void accept_connection(void *context, int fd, const struct conn_info *info);
/* Cuts the connections of peers that are no longer paired. */
void accept_drop_unpaired(struct gateway *gateway);
void accept_describe(struct gateway *gateway, struct msg_gateway_state *out, struct arena *arena);
/* Ends every connection. */
void accept_stop(struct gateway *gateway);
