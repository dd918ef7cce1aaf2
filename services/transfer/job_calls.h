/* The calls that name a job. It may be a [job] of the config, a stored job, one that a command or a
 * peer runs, or one that has ended. For the loop's thread. */
#pragma once

#include "services/transfer/handoff_server.h"
#include "services/transfer/queue/queue.h"

struct job_calls {
    struct job_table *table;
    struct handoff_server *server;
    struct queue *queue;
    const struct home *home;
    int64_t started; /* clock_ms, when transfer did */
};

/* Handles `report`, `pause`, `resume`, `cancel` and `run`. */
void job_calls_handle(const struct job_calls *calls, struct call *call);
