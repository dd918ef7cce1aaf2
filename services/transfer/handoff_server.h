/* Transfer's descriptor socket: streams and HTTP requests from the gateway, and the connections
 * that tie each job to its command. On the loop's thread. */
#pragma once

#include "services/transfer/job/job_table.h"

struct handoff_server;

struct handoff_server *handoff_server_open(struct context *ctx, struct job_table *table,
                                           struct error *error);
void handoff_server_close(struct handoff_server *server);
/* Holds a new job until its command attaches, and ends it if that does not happen soon. */
void handoff_server_expect(struct handoff_server *server, struct job *job);
