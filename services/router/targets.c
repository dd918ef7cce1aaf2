#include "services/router/targets.h"

#include <stdlib.h>
#include <string.h>

#include "lib/base/memory.h"
#include "lib/base/text.h"
#include "lib/node/peers.h"
#include "services/router/query.h"

static struct peers peers_of(const struct router *router)
{
    return (struct peers){router->view.peers.items, router->view.peers.count};
}

static void find_ways(struct target *target)
{
    const struct router *router = target->router;
    struct candidate candidates[LIMIT_CANDIDATES];
    size_t count =
        candidates_find(&router->view, router->daemon->config->port, target->peer, candidates);
    if (ways_update(&target->ways, candidates, count))
        target->route.peer = NULL;
}

static void drop(struct target *target, const struct error *why)
{
    query_abandon(target, why);
    LIST_REMOVE(target, link);
    ways_free(&target->ways);
    arena_free(&target->arena);
    free(target);
}

void targets_update(struct router *router)
{
    struct peers peers = peers_of(router);
    for (struct target *target = LIST_FIRST(&router->targets), *next; target; target = next) {
        next = LIST_NEXT(target, link);
        target->peer = peers_by_key(&peers, target->tls_sha256);
        if (target->peer) {
            find_ways(target);
            query_advance(target);
        } else {
            drop(target, &(struct error){.fault = FAULT_USAGE, .text = "the peer was removed"});
        }
    }
}

void targets_see(struct router *router, const struct msg_view *view)
{
    if (view->serial <= router->view.serial)
        return;
    arena_reset(&router->arena);
    schema_copy(schema_view(), &router->view, view, &router->arena);
    targets_update(router);
}

struct target *targets_find(const struct router *router, const char *tls_sha256)
{
    struct target *target = LIST_FIRST(&router->targets);
    while (target && strcmp(target->tls_sha256, tls_sha256) != 0)
        target = LIST_NEXT(target, link);
    return target;
}

struct target *targets_get(struct router *router, const char *name, struct error *error)
{
    struct peers peers = peers_of(router);
    const struct msg_peer *peer = peers_by_name(&peers, name);
    if (!peer) {
        peers_unknown(&peers, name, error);
        return NULL;
    }
    struct target *target = targets_find(router, peer->tls_sha256);
    if (target)
        return target;
    target = memory_zeroed(sizeof *target);
    target->router = router;
    target->peer = peer;
    text_copy(target->tls_sha256, sizeof target->tls_sha256, peer->tls_sha256);
    LIST_INSERT_HEAD(&router->targets, target, link);
    find_ways(target);
    return target;
}

void targets_free(struct router *router)
{
    for (struct target *target = LIST_FIRST(&router->targets), *next; target; target = next) {
        next = LIST_NEXT(target, link);
        drop(target, &query_stopping);
    }
}
