#include "services/transfer/client/wire_keeper.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/clock.h"
#include "lib/base/memory.h"
#include "lib/base/text.h"
#include "services/transfer/job/job_events.h"
#include "services/transfer/stream/job_frame.h"

#define TICK_MS 50
#define LOOK_MS 1000   /* for a better wire */
#define SEEK_MS 200    /* for any wire */
#define START_MS 10000 /* for the first wire, unless --retry is given */
#define QUIET_MS 1500  /* a shorter wait with no known cause is not shown */
#define PAUSE_MS 2000  /* a turn of the loop that takes this long means that we were stopped */
#define HANG_UP_MS 2000
#define STOP_MS 500

/* A call to the router, on a thread of its own so that the job goes on watching its wires. */
struct route_query {
    atomic_uint holders;
    struct job *job;
    struct arena arena;
    struct msg_route_query query;
    atomic_bool finished;
    bool answered; /* then `route` is set, else `error` */
    struct msg_route route;
    struct error error;
};

/* Does not wait for it. */
static void route_query_release(struct route_query *query)
{
    if (--query->holders)
        return;
    job_release(query->job);
    arena_free(&query->arena);
    free(query);
}

static void route_query_run(void *argument)
{
    struct route_query *query = argument;
    struct ipc_caller caller = {.ipc = query->job->ctx->ipc,
                                .arena = &query->arena,
                                .error = &query->error,
                                .job = query->job->request.id};
    query->answered = ipc_router_route(&caller, &query->query, &query->route);
    query->finished = true;
    job_wake(query->job);
    route_query_release(query);
}

static struct route_query *route_query_send(struct job *job, const struct msg_route_query *request,
                                            struct error *error)
{
    struct route_query *query = memory_zeroed(sizeof *query);
    query->holders = 2;
    query->job = job_hold(job);
    schema_copy(schema_route_query(), &query->query, request, &query->arena);
    if (context_spawn(job->ctx, "route query", route_query_run, query, error))
        return query;
    query->holders = 1;
    route_query_release(query);
    return NULL;
}

static void tell(struct wire_keeper *keeper, const char *text)
{
    log_info("%s", text);
    job_events_tell(keeper->job,
                    &(struct msg_job_note){.kind = job_note_kind_name(NOTE_ROUTE), .reason = text});
}

static void on_opened(void *context, const struct connector *connector)
{
    struct wire_keeper *keeper = context;
    struct stream_pool *pool = &keeper->pool;
    for (size_t i = pool->count; i--;) {
        if (failover_replaces(connector, &pool->links[i].connector, keeper->job->request.bond))
            stream_pool_drop(pool, i);
    }
    char text[160];
    snprintf(text, sizeof text, "using %s (%s, %s)", connector->link, connector->interface,
             connector->tls ? "TLS" : "plain");
    if (*keeper->last.interface)
        tell(keeper, text);
    else
        log_info("%s", text);
    keeper->last = *connector;
    keeper->begun = true;
}

static void on_lost(void *context, const struct connector *connector, const struct error *why)
{
    struct wire_keeper *keeper = context;
    keeper->problem = *why;
    const char *peer = keeper->job->request.peer;
    if (why->fault == FAULT_UNTRUSTED)
        error_wrap(&keeper->problem, "%s and this node are not paired both ways; at %s's address",
                   peer, peer);
    else
        error_wrap(&keeper->problem, "lost %s (%s)", connector->link, connector->interface);
    /* Any other loss is told once, as the reason why the job waits or fails. */
    if (keeper->begun && why->fault == FAULT_UNREACHABLE && !keeper->waiting_since)
        tell(keeper, keeper->problem.text);
    /* A service that is restarting at the other end is not the wire's fault. */
    bool dead = why->fault == FAULT_UNREACHABLE;
    if (dead) {
        failover_lost(&keeper->failover, connector->interface);
        snprintf(keeper->avoid, sizeof keeper->avoid, "%s%%%s", connector->address,
                 connector->interface);
    }
    keeper->fatal = why->fault == FAULT_UNTRUSTED;
    if (keeper->query)
        route_query_release(keeper->query);
    keeper->query = NULL;
    keeper->ask_at = clock_ms() + (dead ? 0 : SEEK_MS);
}

static void ask(struct wire_keeper *keeper, int64_t now)
{
    const struct msg_job_request *request = &keeper->job->request;
    const char *avoid = keeper->avoid;
    bool all = request->bond || *request->interface;
    struct msg_route_query query = {.peer = request->peer,
                                    .all = all,
                                    .fresh = keeper->asked && !all,
                                    .avoid = {&avoid, *avoid != '\0'}};
    keeper->query = route_query_send(keeper->job, &query, &keeper->problem);
    keeper->asked = true;
    keeper->ask_at = keeper->query ? 0 : now + LOOK_MS;
    *keeper->avoid = '\0';
}

static void take_route(struct wire_keeper *keeper, const struct msg_route *route, int64_t now)
{
    const struct msg_job_request *request = &keeper->job->request;
    struct stream_pool *pool = &keeper->pool;
    struct connector in_use[LIMIT_WIRES], picked[LIMIT_WIRES];
    for (size_t i = pool->count; i--;) {
        if (failover_forbids(route, &pool->links[i].connector))
            stream_pool_drop(pool, i);
    }
    for (size_t i = 0; i < pool->count; i++)
        in_use[i] = pool->links[i].connector;
    size_t count = failover_pick(&keeper->failover, route, request->bond, request->interface,
                                 in_use, pool->count, now, picked);
    for (size_t i = 0; i < count; i++)
        stream_pool_add(pool, &picked[i], now);
    if (!pool->count) {
        connector_explain(route, &keeper->problem);
        keeper->fatal =
            !keeper->begun && !keeper->query->query.avoid.count &&
            (route->fault == FAULT_UNTRUSTED || (!route->may_answer && !request->start_ms));
    }
}

static bool is_on_best(const struct wire_keeper *keeper, const struct msg_route *route)
{
    const struct stream_pool *pool = &keeper->pool;
    return !keeper->job->request.bond && pool->count == 1 && route->candidates.count &&
           strcmp(route->candidates.items[0].link, pool->links[0].connector.link) == 0 &&
           strcmp(route->candidates.items[0].kind, pool->links[0].connector.kind) == 0;
}

static void on_route(struct wire_keeper *keeper, int64_t now)
{
    struct route_query *query = keeper->query;
    if (query->answered) {
        take_route(keeper, &query->route, now);
    } else if (!keeper->pool.count) {
        keeper->problem = query->error;
        keeper->fatal = query->error.fault == FAULT_USAGE;
    }
    /* On the best wire there is, only a change of links can bring a better one. */
    if (!keeper->ask_at && !(query->answered && is_on_best(keeper, &query->route)))
        keeper->ask_at = now + (keeper->pool.count ? LOOK_MS : SEEK_MS);
    route_query_release(query);
    keeper->query = NULL;
}

static int64_t patience_ms(const struct wire_keeper *keeper)
{
    uint64_t start_ms = keeper->job->request.start_ms;
    if (keeper->begun)
        return job_retry_ms(keeper->job);
    return !start_ms ? START_MS : start_ms < INT32_MAX ? (int64_t)start_ms : INT32_MAX;
}

static void show_wait(struct wire_keeper *keeper)
{
    char text[2 * ERROR_TEXT_MAX];
    snprintf(text, sizeof text, "%s %s; trying for %s%s%s", keeper->job->request.peer,
             keeper->begun ? "is out of reach" : "has not answered yet",
             text_duration((double)patience_ms(keeper) / 1000).text,
             *keeper->problem.text ? ": " : "", keeper->problem.text);
    job_set_waiting(keeper->job, text);
}

static void poll_wires(struct wire_keeper *keeper, int64_t now)
{
    uint64_t views = keeper->job->ctx->views;
    if (views != keeper->views) {
        failover_links_changed(&keeper->failover);
        keeper->views = views;
        keeper->ask_at = now;
    }
    if (keeper->query && keeper->query->finished)
        on_route(keeper, now);
    size_t open = keeper->open = stream_pool_poll(&keeper->pool, now);
    if (!keeper->query && keeper->ask_at && now >= keeper->ask_at && !keeper->fatal)
        ask(keeper, now);
    if (open || !keeper->waiting_since)
        keeper->waiting_since = open ? 0 : now;
    session_note_silence(keeper->session, !open);
    if (open)
        job_set_waiting(keeper->job, NULL);
    else if (!keeper->fatal &&
             ((keeper->begun && *keeper->problem.text) || now - keeper->waiting_since > QUIET_MS))
        show_wait(keeper);
}

/* Time is up only between tries, so that even a job with no time to wait gets one. */
static bool is_out_of_time(struct wire_keeper *keeper, int64_t now, struct error *error)
{
    int64_t allowed = patience_ms(keeper);
    int64_t waited = keeper->waiting_since ? now - keeper->waiting_since : -1;
    bool trying = (keeper->query || keeper->pool.count) && waited < allowed + STREAM_SILENCE_MS;
    if (keeper->pool.count && !keeper->waiting_since)
        keeper->fatal = false;
    if (!keeper->fatal && (waited < allowed || trying))
        return false;
    *error = keeper->problem;
    if (error->fault == FAULT_DOWN || !error->fault)
        error->fault = FAULT_UNREACHABLE;
    if (error->fault == FAULT_UNREACHABLE)
        error->cause = CAUSE_UNREACHABLE;
    if (keeper->begun && !keeper->fatal)
        error_wrap(error, "gave up after %s with no wire (see --retry); run it again to resume",
                   text_duration((double)waited / 1000).text);
    return true;
}

void wire_keeper_init(struct wire_keeper *keeper, struct job *job)
{
    *keeper =
        (struct wire_keeper){.job = job, .begun = job->request.again, .views = job->ctx->views};
}

void wire_keeper_free(struct wire_keeper *keeper)
{
    if (keeper->query)
        route_query_release(keeper->query);
}

void wire_keeper_begin(struct wire_keeper *keeper, struct session *session)
{
    keeper->session = session;
    keeper->pool = (struct stream_pool){
        .session = session, .opened = on_opened, .lost = on_lost, .context = keeper};
    keeper->open = 0;
    keeper->ask_at = keeper->polled = clock_ms();
}

enum standing wire_keeper_poll(struct wire_keeper *keeper, struct error *error)
{
    int64_t now = clock_ms();
    if (keeper->waiting_since && now - keeper->polled > PAUSE_MS)
        keeper->waiting_since += now - keeper->polled;
    keeper->polled = now;
    poll_wires(keeper, now);
    if (keeper->pool.standing != STANDING_JOINED) {
        *error = keeper->pool.refusal;
        return keeper->pool.standing;
    }
    return is_out_of_time(keeper, now, error) ? STANDING_REFUSED : STANDING_JOINED;
}

void wire_keeper_await_hang_up(struct wire_keeper *keeper)
{
    for (int64_t until = clock_ms() + HANG_UP_MS;
         stream_pool_is_open(&keeper->pool) && clock_ms() < until;)
        job_sleep(keeper->job, TICK_MS);
}

void wire_keeper_send_stop(struct wire_keeper *keeper, uint64_t session, const struct error *why)
{
    if (!keeper->pool.welcomed || !*keeper->last.interface)
        return;
    struct msg_frame_job job_frame = job_frame_of(&keeper->job->request, session);
    struct error ignored;
    struct msg_frame_welcome welcome;
    job_frame.stop = true;
    job_frame.reason = why->text;
    struct stream *stream =
        connector_dial(keeper->job->ctx, &keeper->last, job_frame.id, -1, STOP_MS, &ignored);
    if (stream) {
        connector_greet(stream, &job_frame, 4 * STOP_MS, &welcome, &ignored);
        stream_free(stream);
    }
}
