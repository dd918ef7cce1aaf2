/* Runs jobs at the end that was dialled. */
#pragma once

#include "services/transfer/registry.h"

/* What the gateway handed over. */
struct arrival {
    struct site *site;
    struct registry *registry;
    struct arena arena;
    struct msg_handoff handoff;
    int connection, fd;
};

/* Serves a stream or an HTTP request until it is over, then frees the arrival. */
void acceptor_serve(void *argument); /* a struct arrival */
void acceptor_free(struct arrival *arrival);

/* Whether this node's inbox can take files. Blocks. */
void acceptor_inspect(const struct site *site, const struct config *config,
                      struct msg_peer_status *out, struct arena *arena);
