#include "services/router/query.h"

#include <stdlib.h>
#include <string.h>

#include "lib/base/clock.h"
#include "lib/base/memory.h"
#include "lib/base/text.h"
#include "lib/net/control.h"
#include "lib/node/peers.h"
#include "lib/node/routed.h"
#include "services/router/probe.h"
#include "services/router/report.h"

#define QUERY_VIEW_MS 400          /* for discovery's view; after that the last one known is used */
#define QUERY_FIRST_VIEW_MS 3000   /* the same when none is known */
#define QUERY_REFRESH_AFTER_MS 200 /* with no answer yet, discovery looks for new addresses */
#define QUERY_REFRESH_MS 2000
#define QUERY_DEADLINE_MS 4000
#define QUERY_ROUND_MS 500         /* the shortest round of a patient call */
#define QUERY_PROBE_UNTRIED_MS 100 /* see probe_untried() */

static const struct error query_stopping = {.fault = FAULT_DOWN, .text = "router is stopping"};

/* A call to discovery, made off the loop. */
struct lookup {
    struct router *router;
    char peer[LIMIT_NAME + 1], tls_sha256[LIMIT_FINGERPRINT + 1], job[LIMIT_WORD + 1];
    int timeout_ms;
    struct call *call; /* that waits for the view; NULL for a refresh */
    bool ok;
    struct msg_view view;
    struct arena arena;
    struct error error;
};

struct query {
    LIST_ENTRY(query) link;
    struct target *target;
    struct call *call;
    struct choice_request request;
    int64_t patient_until; /* a round that finds no route before then is followed by another */
};

/* Moves the target's queries on, after anything about it has changed. */
static void query_advance(struct target *target);

static struct lookup *lookup_new(struct router *router, const char *job, int timeout_ms)
{
    struct lookup *lookup = memory_zeroed(sizeof *lookup);
    lookup->router = router;
    lookup->timeout_ms = timeout_ms;
    text_copy(lookup->job, sizeof lookup->job, job);
    return lookup;
}

static void ask_discovery(void *context)
{
    struct lookup *lookup = context;
    struct ipc_caller caller = {.ipc = lookup->router->daemon->ipc,
                                .arena = &lookup->arena,
                                .error = &lookup->error,
                                .timeout_ms = lookup->timeout_ms,
                                .job = lookup->job};
    lookup->ok =
        lookup->call
            ? ipc_discovery_state(&caller, NULL, &lookup->view)
            : ipc_discovery_refresh(&caller, &(struct msg_peer_name){lookup->peer}, &lookup->view);
}

static void lookup_free(struct lookup *lookup)
{
    arena_free(&lookup->arena);
    free(lookup);
}

static void on_refreshed(void *context)
{
    struct lookup *lookup = context;
    if (lookup->ok)
        targets_see(lookup->router, &lookup->view);
    struct target *target = targets_find(lookup->router, lookup->tls_sha256);
    if (target) {
        target->refreshing = false;
        target->refreshed = clock_ms();
        query_advance(target);
    }
    lookup_free(lookup);
}

static void refresh(struct target *target, const char *job)
{
    struct lookup *lookup = lookup_new(target->router, job, QUERY_REFRESH_MS);
    text_copy(lookup->peer, sizeof lookup->peer, target->peer->name);
    text_copy(lookup->tls_sha256, sizeof lookup->tls_sha256, target->tls_sha256);
    target->refreshing = true;
    workqueue_run(target->router->probes, ask_discovery, on_refreshed, lookup);
}

/* Probes, once, the candidates that no call has needed, so that a failover does not wait for one
 * that was dead all along. */
static void probe_untried(void *context)
{
    struct target *target = context;
    for (size_t i = 0; i < target->cache.count; i++) {
        struct probe_entry *entry = &target->cache.items[i];
        if (!entry->result.ended && !entry->probe)
            probe_start(target, entry, "", query_advance);
    }
}

/* A job asks every second while it is on a lower wire; only a change is worth a line. */
static bool route_changed(struct target *target, const char *job, int64_t outcome)
{
    struct logged *entry = target->logged, *end = entry + ROUTER_JOBS_RECALLED;
    while (entry < end && strcmp(entry->job, job) != 0)
        entry++;
    bool news = entry == end || entry->outcome != outcome;
    if (entry == end)
        entry = &target->logged[target->logged_count++ % ROUTER_JOBS_RECALLED];
    text_copy(entry->job, sizeof entry->job, job);
    entry->outcome = outcome;
    return news;
}

static void log_route(struct target *target, const struct probe_entry *winner, const char *job)
{
    const struct msg_route *route = &target->route;
    bool news =
        route_changed(target, job, winner ? winner->candidate.index : -(int64_t)route->fault);
    log_job(job);
    log_write(news ? LOG_LEVEL_INFO : LOG_LEVEL_DEBUG, "%s to %s: %s",
              winner ? "route" : "no route", route->peer, route->reason);
    log_job(NULL);
}

static void advance(void *context);

static void end(struct query *query)
{
    loop_cancel(query->target->router->daemon->loop, advance, query);
    LIST_REMOVE(query, link);
    free(query);
}

static void answer(struct query *query, const struct choice *choice)
{
    struct target *target = query->target;
    const struct daemon *daemon = target->router->daemon;
    struct report_facts facts = {&target->router->view, target->peer, &target->cache, choice,
                                 daemon->config->encrypt_always};
    struct msg_route route = report_route(&facts, call_arena(query->call));
    arena_reset(&target->arena);
    schema_copy(schema_route(), &target->route, &route, &target->arena);
    log_route(target, choice->winner, call_job(query->call));
    call_reply(query->call, &route);
    loop_after(daemon->loop, QUERY_PROBE_UNTRIED_MS, probe_untried, target);
    end(query);
}

/* True if the answer must wait for discovery to ask the peer where it is. */
static bool awaits_refresh(struct query *query, const struct choice *choice, int64_t age)
{
    struct target *target = query->target;
    bool thorough = query->request.thorough;
    if (target->refreshed >= query->request.asked || (choice->winner && !thorough))
        return false;
    if (!target->refreshing && (thorough || choice->settled || age >= QUERY_REFRESH_AFTER_MS))
        refresh(target, call_job(query->call));
    return true;
}

static int64_t next_timer(int64_t age)
{
    if (age < CHOICE_FAN_OUT_MS)
        return CHOICE_FAN_OUT_MS;
    return age < QUERY_REFRESH_AFTER_MS ? QUERY_REFRESH_AFTER_MS : QUERY_DEADLINE_MS;
}

static void advance(void *context)
{
    struct query *query = context;
    struct target *target = query->target;
    int64_t now = clock_ms(), age = now - query->request.asked;
    struct choice choice;
    choice_make(&target->cache, &query->request, now, &choice);
    /* "No route" is never answered from the cache. */
    if (!choice.winner && !query->request.fresh && (choice.settled || age >= CHOICE_FAN_OUT_MS)) {
        query->request.fresh = true;
        choice_make(&target->cache, &query->request, now, &choice);
    }
    if (age >= QUERY_DEADLINE_MS || (!awaits_refresh(query, &choice, age) && choice.settled)) {
        if (now >= query->patient_until || !choice_may_answer(&target->cache, &choice)) {
            answer(query, &choice);
            return;
        }
        if (age >= QUERY_ROUND_MS)
            query->request.asked = now;
        loop_after(target->router->daemon->loop, age < QUERY_ROUND_MS ? QUERY_ROUND_MS - age : 0,
                   advance, query);
        return;
    }
    for (size_t i = 0; i < target->cache.count; i++) {
        if (choice.start[i])
            probe_start(target, &target->cache.items[i], call_job(query->call), query_advance);
    }
    loop_after(target->router->daemon->loop, next_timer(age) - age, advance, query);
}

static void query_advance(struct target *target)
{
    for (struct query *query = LIST_FIRST(&target->queries), *next; query; query = next) {
        next = LIST_NEXT(query, link);
        advance(query);
    }
}

static void query_abandon(struct target *target, const struct error *why)
{
    loop_cancel(target->router->daemon->loop, probe_untried, target);
    for (struct query *query = LIST_FIRST(&target->queries), *next; query; query = next) {
        next = LIST_NEXT(query, link);
        call_fail(query->call, why);
        end(query);
    }
}

static void find_candidates(struct target *target)
{
    const struct router *router = target->router;
    struct candidate candidates[LIMIT_CANDIDATES];
    struct reachability_endpoints endpoints;
    routed_list(&router->view, target->peer, &endpoints);
    size_t count =
        candidates_find(&router->view, router->daemon->config->port, &endpoints, candidates);
    if (probe_cache_update(&target->cache, candidates, count))
        target->route.peer = NULL;
}

static void drop(struct target *target, const struct error *why)
{
    query_abandon(target, why);
    LIST_REMOVE(target, link);
    probe_cache_free(&target->cache);
    arena_free(&target->arena);
    free(target);
}

void targets_update(struct router *router)
{
    struct peers peers = {router->view.peers.items, router->view.peers.count};
    for (struct target *target = LIST_FIRST(&router->targets), *next; target; target = next) {
        next = LIST_NEXT(target, link);
        target->peer = peers_by_key(&peers, target->tls_sha256);
        if (target->peer) {
            find_candidates(target);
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

/* Makes the target if need be. NULL if no peer has that name. */
static struct target *targets_get(struct router *router, const char *name, struct error *error)
{
    struct peers peers = {router->view.peers.items, router->view.peers.count};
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
    return target;
}

void targets_free(struct router *router)
{
    for (struct target *target = LIST_FIRST(&router->targets), *next; target; target = next) {
        next = LIST_NEXT(target, link);
        drop(target, &query_stopping);
    }
}

static void join_target(struct target *target, struct call *call)
{
    const struct msg_route_query *request = call_request(call);
    struct query *query = memory_zeroed(sizeof *query);
    query->target = target;
    query->call = call;
    query->patient_until = request->patient ? clock_ms() + CONTROL_PATIENCE_MS : 0;
    query->request =
        (struct choice_request){.asked = clock_ms(),
                                .fresh = request->fresh,
                                .all = request->all,
                                .thorough = request->fresh && request->all && !request->avoid.count,
                                .avoid = request->avoid};
    LIST_INSERT_HEAD(&target->queries, query, link);
    /* No view tells of a change to the routing table. */
    find_candidates(target);
    choice_forget_avoided(&target->cache, &query->request);
    query_advance(target);
}

/* While discovery restarts, running jobs live on its last view. */
static void on_view(void *context)
{
    struct lookup *lookup = context;
    struct router *router = lookup->router;
    const struct msg_route_query *request = call_request(lookup->call);
    struct target *target = NULL;
    struct error unknown;
    if (lookup->ok)
        targets_see(router, &lookup->view);
    if (router->stopping)
        call_fail(lookup->call, &query_stopping);
    else if ((target = targets_get(router, request->peer, &unknown)))
        join_target(target, lookup->call);
    else
        call_fail(lookup->call, lookup->ok ? &unknown : &lookup->error);
    lookup_free(lookup);
}

/* An event may still be on its way, so the view is asked for. */
void query_begin(void *state, struct call *call)
{
    struct router *router = state;
    struct lookup *lookup = lookup_new(router, call_job(call),
                                       router->view.serial ? QUERY_VIEW_MS : QUERY_FIRST_VIEW_MS);
    lookup->call = call;
    workqueue_run(router->lookups, ask_discovery, on_view, lookup);
}
