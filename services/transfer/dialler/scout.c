#include "services/transfer/dialler/scout.h"

#include <stdlib.h>

#include "lib/memory.h"

void scout_release(struct scout *scout)
{
    if (--scout->holders)
        return;
    job_release(scout->job);
    arena_free(&scout->arena);
    free(scout);
}

static void run(void *argument)
{
    struct scout *scout = argument;
    struct ipc_caller caller = {.ipc = scout->job->site->ipc,
                                .arena = &scout->arena,
                                .error = &scout->error,
                                .job = scout->job->request.id};
    scout->answered = ipc_router_route(&caller, &scout->query, &scout->route);
    scout->back = true;
    job_ring(scout->job);
    scout_release(scout);
}

struct scout *scout_send(struct job *job, const struct msg_route_query *query, struct error *error)
{
    struct scout *scout = memory_zeroed(sizeof *scout);
    scout->holders = 2;
    scout->job = job_hold(job);
    schema_copy(schema_route_query(), &scout->query, query, &scout->arena);
    if (site_spawn(job->site, "scout", run, scout, error))
        return scout;
    scout->holders = 1;
    scout_release(scout);
    return NULL;
}
