/* Asks the router for a route on a thread of its own, so that a job goes on watching its wires. It
 * rings the job's bell when the answer is in. */
#pragma once

#include "services/transfer/job/job.h"

struct route_query {
    atomic_uint holders;
    struct job *job;
    struct arena arena;
    struct msg_route_query query;
    atomic_bool back;
    bool answered; /* then `route` is set, else `error` */
    struct msg_route route;
    struct error error;
};

struct route_query *route_query_send(struct job *job, const struct msg_route_query *query,
                                     struct error *error);
/* Does not wait for it. */
void route_query_release(struct route_query *query);
