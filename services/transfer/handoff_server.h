/* Transfer's descriptor socket: streams and HTTP requests from the gateway, and the connections
 * that tie each job to its command. On the loop's thread. */
#pragma once

#include "services/transfer/job/job_table.h"

struct handoff_server;

struct handoff_server *handoff_server_open(struct context *ctx, struct job_table *table,
                                           struct error *error);
void handoff_server_close(struct handoff_server *server);
/* Handlers of the `start`, `wait` and `cancel` calls. A job runs once its command has attached. */
void handoff_server_start_job(struct handoff_server *server, struct call *call);
void handoff_server_wait_job(struct handoff_server *server, struct call *call);
void handoff_server_cancel_job(struct handoff_server *server, struct call *call);
