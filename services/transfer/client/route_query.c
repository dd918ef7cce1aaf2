#include "services/transfer/client/route_query.h"

#include <stdlib.h>

#include "lib/base/memory.h"

void route_query_release(struct route_query *query)
{
    if (--query->holders)
        return;
    job_release(query->job);
    arena_free(&query->arena);
    free(query);
}

static void run(void *argument)
{
    struct route_query *query = argument;
    struct ipc_caller caller = {.ipc = query->job->ctx->ipc,
                                .arena = &query->arena,
                                .error = &query->error,
                                .job = query->job->request.id};
    query->answered = ipc_router_route(&caller, &query->query, &query->route);
    query->back = true;
    job_ring(query->job);
    route_query_release(query);
}

struct route_query *route_query_send(struct job *job, const struct msg_route_query *request,
                                     struct error *error)
{
    struct route_query *query = memory_zeroed(sizeof *query);
    query->holders = 2;
    query->job = job_hold(job);
    schema_copy(schema_route_query(), &query->query, request, &query->arena);
    if (context_spawn(job->ctx, "route query", run, query, error))
        return query;
    query->holders = 1;
    route_query_release(query);
    return NULL;
}
