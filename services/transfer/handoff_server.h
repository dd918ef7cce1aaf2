/* Transfer's descriptor socket: streams and HTTP requests from the gateway, and the connections
 * that tie each job to its command. On the loop's thread. */
#pragma once

#include "services/transfer/job/job_table.h"

struct handoff_server;

struct handoff_server *handoff_server_open(struct context *ctx, struct job_table *table,
                                           struct error *error);
void handoff_server_close(struct handoff_server *server);
/* Handlers of the `start` and `wait` calls. A job runs once its command has attached. */
void handoff_server_start_job(struct handoff_server *server, struct call *call);
void handoff_server_wait_job(struct handoff_server *server, struct call *call);

/* For any job but the queue's. */
void handoff_server_cancel(struct handoff_server *server, struct job *job, const char *reason);
/* A paused job is stopped, and one that has not begun takes its place, so its command goes on
 * waiting. Fails for a job that could not go on, or that a peer began. */
bool handoff_server_set_paused(struct handoff_server *server, struct job *job, bool paused,
                               struct error *error);
/* Takes any job that has ended. True if it was only paused. */
bool handoff_server_job_ended(struct handoff_server *server, struct job *job);
