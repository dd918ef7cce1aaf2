/* The router orders and probes the candidates for a peer, and explains its choice. docs/wires.md
 * has the rules. candidates.c, choice.c and report.c decide; the other files do the
 * I/O. */
#include <stdlib.h>

#include "lib/base/memory.h"
#include "services/router/query.h"

static void on_view(void *state, const void *view)
{
    targets_see(state, view);
}

static void on_state(void *state, struct call *call)
{
    const struct router *router = state;
    struct msg_routes routes = {
        .routes.items =
            arena_alloc(call_arena(call), router->view.peers.count * sizeof(struct msg_route))};
    for (const struct target *each = LIST_FIRST(&router->targets); each;
         each = LIST_NEXT(each, link)) {
        if (each->route.peer)
            routes.routes.items[routes.routes.count++] = each->route;
    }
    call_reply(call, &routes);
}

static bool reload(void *state, struct error *error)
{
    (void)error;
    targets_update(state);
    return true;
}

static void stop(void *state)
{
    struct router *router = state;
    router->stopping = true;
    targets_free(router);
    if (router->probes)
        workqueue_close(router->probes);
    if (router->lookups)
        workqueue_close(router->lookups);
    identity_free(&router->identity);
    arena_free(&router->arena);
    free(router);
}

static void *start(struct daemon *daemon, struct error *error)
{
    struct router *router = memory_zeroed(sizeof *router);
    router->daemon = daemon;
    if (identity_load(&router->identity, &daemon->home, error) &&
        (router->probes = workqueue_open(daemon->loop, "probe", ROUTER_PROBES_MAX, error)) &&
        (router->lookups = workqueue_open(daemon->loop, "lookup", ROUTER_LOOKUPS_MAX, error)) &&
        events_subscribe(daemon->events, &event_discovery_view, on_view, router, error))
        return router;
    stop(router);
    return NULL;
}

int main(int argc, char **argv)
{
    static const struct handler handlers[] = {
        {&method_router_route, query_begin}, {&method_router_state, on_state}, {0}};
    static const struct needs needs = {0};
    static const struct service service = {
        .name = "router",
        .summary = "Finds the best working wire to a peer, and says why.",
        .start = start,
        .reload = reload,
        .stop = stop,
        .handlers = handlers,
        .needs = &needs};
    return daemon_main(argc, argv, &service);
}
