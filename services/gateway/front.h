/* Admits connections, and holds each on the loop until a whole request head has come. It keeps the
 * deadline of those that show no ticket. */
#pragma once

#include "services/gateway/gateway.h"

/* A listeners_fn, whose context is the gateway. */
void front_accept(void *context, int fd, const struct arrival *arrival);
/* Cuts the connections of peers that are no longer paired. */
void front_drop_unpaired(struct gateway *gateway);
void front_describe(struct gateway *gateway, struct msg_gateway_state *out, struct arena *arena);
/* Ends every connection. */
void front_stop(struct gateway *gateway);
