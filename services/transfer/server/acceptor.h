/* The end that was dialled: welcomes each stream into its session, which the first one begins. */
#pragma once

#include "services/transfer/server/inbound.h"

/* Serves a stream until it is over, then frees the arrival. */
void acceptor_serve(void *argument); /* a struct arrival */

/* Whether this node's inbox can take files. Blocks. */
void acceptor_inspect(const struct context *ctx, const struct config *config,
                      struct msg_peer_status *out, struct arena *arena);
