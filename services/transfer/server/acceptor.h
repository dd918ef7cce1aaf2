/* The end that was dialled. A session's first stream starts its job, and later ones join it. */
#pragma once

#include "services/transfer/server/inbound.h"

/* A thread's function: serves the stream of a `struct inbound` until it ends, then frees that. */
void acceptor_serve(void *argument);

/* Whether this node's inbox can take files. Blocks. */
void acceptor_inspect(const struct context *ctx, const struct config *config,
                      struct msg_peer_status *out, struct arena *arena);
