#include "services/transfer/client/job_runner.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/memory.h"
#include "lib/base/text.h"
#include "lib/os/random.h"
#include "services/transfer/client/failover.h"
#include "services/transfer/client/local_copy.h"
#include "services/transfer/client/stream_pool.h"
#include "services/transfer/disk/fanout.h"
#include "services/transfer/job/job_record.h"
#include "services/transfer/job/job_table.h"
#include "services/transfer/manifest/manifest.h"
#include "services/transfer/stream/job_frame.h"

#define TICK_MS 50
#define LOOK_MS 1000   /* for a better wire */
#define SEEK_MS 200    /* for any wire */
#define START_MS 10000 /* for the first wire, unless --retry is given */
#define QUIET_MS 1500  /* a shorter wait with no known cause is not shown */
#define PAUSE_MS 2000  /* a turn of the loop that takes this long means that we were stopped */
#define HANG_UP_MS 2000
#define STOP_MS 500
/* In a row that get no further. */
#define PEER_RESTARTS_MAX 25
#define OWN_RESTARTS_MAX 10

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

struct job_runner {
    struct job *job;
    struct session *session;
    struct stream_pool pool;
    struct failover failover;
    struct route_query *query;
    int64_t ask_at; /* clock_ms; 0 for not at all */
    uint64_t views; /* the context's, when last seen */
    bool begun;     /* a stream has opened, so --retry applies */
    bool asked;
    unsigned peer_restarts;
    char avoid[LIMIT_ADDRESS + LIMIT_INTERFACE + 2];
    int64_t waiting_since; /* 0 while a stream is open */
    struct error problem;  /* the last reason for having no wire */
    bool fatal;            /* waiting will not help */
    struct connector last; /* the last that worked */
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

static void tell(struct job_runner *runner, enum note_kind kind, const char *text)
{
    log_info("%s", text);
    job_events_tell(runner->job,
                    &(struct msg_job_note){.kind = job_note_kind_name(kind), .reason = text});
}

static void on_opened(void *context, const struct connector *connector)
{
    struct job_runner *runner = context;
    struct stream_pool *pool = &runner->pool;
    for (size_t i = pool->count; i--;) {
        if (failover_replaces(connector, &pool->links[i].connector, runner->job->request.bond))
            stream_pool_drop(pool, i);
    }
    char text[160];
    snprintf(text, sizeof text, "using %s (%s, %s)", connector->link, connector->interface,
             connector->tls ? "TLS" : "plain");
    if (*runner->last.interface)
        tell(runner, NOTE_ROUTE, text);
    else
        log_info("%s", text);
    runner->last = *connector;
    runner->begun = true;
}

static void on_lost(void *context, const struct connector *connector, const struct error *why)
{
    struct job_runner *runner = context;
    runner->problem = *why;
    const char *peer = runner->job->request.peer;
    if (why->fault == FAULT_UNTRUSTED)
        error_wrap(&runner->problem, "%s and this node are not paired both ways; at %s's address",
                   peer, peer);
    else
        error_wrap(&runner->problem, "lost %s (%s)", connector->link, connector->interface);
    /* Any other loss is told once, as the reason why the job waits or fails. */
    if (runner->begun && why->fault == FAULT_UNREACHABLE && !runner->waiting_since)
        tell(runner, NOTE_ROUTE, runner->problem.text);
    /* A service that is restarting at the other end is not the wire's fault. */
    bool dead = why->fault == FAULT_UNREACHABLE;
    if (dead) {
        failover_lost(&runner->failover, connector->interface);
        snprintf(runner->avoid, sizeof runner->avoid, "%s%%%s", connector->address,
                 connector->interface);
    }
    runner->fatal = why->fault == FAULT_UNTRUSTED;
    if (runner->query)
        route_query_release(runner->query);
    runner->query = NULL;
    runner->ask_at = clock_ms() + (dead ? 0 : SEEK_MS);
}

static void ask(struct job_runner *runner, int64_t now)
{
    const struct msg_job_request *request = &runner->job->request;
    const char *avoid = runner->avoid;
    bool all = request->bond || *request->interface;
    struct msg_route_query query = {.peer = request->peer,
                                    .all = all,
                                    .fresh = runner->asked && !all,
                                    .avoid = {&avoid, *avoid != '\0'}};
    runner->query = route_query_send(runner->job, &query, &runner->problem);
    runner->asked = true;
    runner->ask_at = runner->query ? 0 : now + LOOK_MS;
    *runner->avoid = '\0';
}

static void take_route(struct job_runner *runner, const struct msg_route *route, int64_t now)
{
    const struct msg_job_request *request = &runner->job->request;
    struct stream_pool *pool = &runner->pool;
    struct connector in_use[LIMIT_WIRES], picked[LIMIT_WIRES];
    for (size_t i = pool->count; i--;) {
        if (failover_forbids(route, &pool->links[i].connector))
            stream_pool_drop(pool, i);
    }
    for (size_t i = 0; i < pool->count; i++)
        in_use[i] = pool->links[i].connector;
    size_t count = failover_pick(&runner->failover, route, request->bond, request->interface,
                                 in_use, pool->count, now, picked);
    for (size_t i = 0; i < count; i++)
        stream_pool_add(pool, &picked[i], now);
    if (!pool->count) {
        connector_explain(route, &runner->problem);
        runner->fatal =
            !runner->begun && !runner->query->query.avoid.count &&
            (route->fault == FAULT_UNTRUSTED || (!route->may_answer && !request->start_ms));
    }
}

static bool is_on_best(const struct job_runner *runner, const struct msg_route *route)
{
    const struct stream_pool *pool = &runner->pool;
    return !runner->job->request.bond && pool->count == 1 && route->candidates.count &&
           strcmp(route->candidates.items[0].link, pool->links[0].connector.link) == 0 &&
           strcmp(route->candidates.items[0].kind, pool->links[0].connector.kind) == 0;
}

static void on_route(struct job_runner *runner, int64_t now)
{
    struct route_query *query = runner->query;
    if (query->answered) {
        take_route(runner, &query->route, now);
    } else if (!runner->pool.count) {
        runner->problem = query->error;
        runner->fatal = query->error.fault == FAULT_USAGE;
    }
    /* On the best wire there is, only a change of links can bring a better one. */
    if (!runner->ask_at && !(query->answered && is_on_best(runner, &query->route)))
        runner->ask_at = now + (runner->pool.count ? LOOK_MS : SEEK_MS);
    route_query_release(query);
    runner->query = NULL;
}

static int64_t patience_ms(const struct job_runner *runner)
{
    uint64_t start_ms = runner->job->request.start_ms;
    if (runner->begun)
        return job_retry_ms(runner->job);
    return !start_ms ? START_MS : start_ms < INT32_MAX ? (int64_t)start_ms : INT32_MAX;
}

static void show_wait(struct job_runner *runner)
{
    char text[2 * ERROR_TEXT_MAX];
    snprintf(text, sizeof text, "%s %s; trying for %s%s%s", runner->job->request.peer,
             runner->begun ? "is out of reach" : "has not answered yet",
             text_duration((double)patience_ms(runner) / 1000).text,
             *runner->problem.text ? ": " : "", runner->problem.text);
    job_set_waiting(runner->job, text);
}

static void poll_wires(struct job_runner *runner, int64_t now)
{
    uint64_t views = runner->job->ctx->views;
    if (views != runner->views) {
        failover_links_changed(&runner->failover);
        runner->views = views;
        runner->ask_at = now;
    }
    if (runner->query && runner->query->finished)
        on_route(runner, now);
    size_t open = stream_pool_poll(&runner->pool, now);
    if (!runner->query && runner->ask_at && now >= runner->ask_at && !runner->fatal)
        ask(runner, now);
    if (open || !runner->waiting_since)
        runner->waiting_since = open ? 0 : now;
    session_note_silence(runner->session, !open);
    if (open)
        job_set_waiting(runner->job, NULL);
    else if (!runner->fatal &&
             ((runner->begun && *runner->problem.text) || now - runner->waiting_since > QUIET_MS))
        show_wait(runner);
}

/* Time is up only between tries, so that even a job with no time to wait gets one. */
static bool is_out_of_time(struct job_runner *runner, int64_t now, struct error *error)
{
    int64_t allowed = patience_ms(runner);
    int64_t waited = runner->waiting_since ? now - runner->waiting_since : -1;
    bool trying = (runner->query || runner->pool.count) && waited < allowed + STREAM_SILENCE_MS;
    if (runner->pool.count && !runner->waiting_since)
        runner->fatal = false;
    if (!runner->fatal && (waited < allowed || trying))
        return false;
    *error = runner->problem;
    if (error->fault == FAULT_DOWN || !error->fault)
        error->fault = FAULT_UNREACHABLE;
    if (error->fault == FAULT_UNREACHABLE)
        error->cause = CAUSE_UNREACHABLE;
    if (runner->begun && !runner->fatal)
        error_wrap(error, "gave up after %s with no wire (see --retry); run it again to resume",
                   text_duration((double)waited / 1000).text);
    return true;
}

/* Runs one session. STANDING_JOINED means that it failed at this end, and the peer may not know. */
static enum standing run_session(struct job_runner *runner, struct error *error)
{
    for (int64_t started = clock_ms(), before = started, saved = started;;) {
        int64_t now = clock_ms();
        if (runner->waiting_since && now - before > PAUSE_MS)
            runner->waiting_since += now - before;
        before = now;
        if (session_poll(runner->session, error))
            return error->fault ? STANDING_JOINED : STANDING_FINISHED;
        if (job_is_stopped(runner->job, error))
            return STANDING_JOINED;
        if (job_note_progress(runner->job))
            runner->peer_restarts = 0;
        if (now - saved >= TICK_MS && !runner->waiting_since) {
            job_record_save(runner->job);
            saved = now;
        }
        poll_wires(runner, now);
        if (runner->pool.standing != STANDING_JOINED) {
            *error = runner->pool.refusal;
            return runner->pool.standing;
        }
        if (is_out_of_time(runner, now, error))
            return STANDING_REFUSED;
        /* Quick at first, while the size of the job is coming to light. */
        int64_t tick = (now - started) / 2 + 2;
        job_sleep(runner->job, tick < TICK_MS ? (int)tick : TICK_MS);
    }
}

/* Without this the peer would wait for the job to come back. */
static void send_stop(struct job_runner *runner, struct msg_frame_job job_frame, const char *reason)
{
    struct error ignored;
    struct msg_frame_welcome welcome;
    job_frame.stop = true;
    job_frame.reason = reason;
    struct stream *stream =
        connector_dial(runner->job->ctx, &runner->last, job_frame.id, -1, STOP_MS, &ignored);
    if (stream) {
        connector_greet(stream, &job_frame, 4 * STOP_MS, &welcome, &ignored);
        stream_free(stream);
    }
}

/* A source learns from our last reply that all has arrived, and then hangs up. If we hung up first,
 * the reset could overtake that reply, and the source would wait for us to come back. */
static void await_hang_up(struct job_runner *runner)
{
    for (int64_t until = clock_ms() + HANG_UP_MS;
         stream_pool_is_open(&runner->pool) && clock_ms() < until;)
        job_sleep(runner->job, TICK_MS);
}

/* Returns STANDING_FINISHED, STANDING_UNKNOWN if the peer has lost the session, or else fails. */
static enum standing attempt(struct job_runner *runner, struct error *error)
{
    uint64_t id;
    random_bytes(&id, sizeof id);
    id >>= 1;
    runner->session = session_open(runner->job, id, error);
    if (!runner->session)
        return STANDING_REFUSED;
    runner->pool = (struct stream_pool){
        .session = runner->session, .opened = on_opened, .lost = on_lost, .context = runner};
    runner->ask_at = clock_ms();
    enum standing standing = run_session(runner, error);
    if (standing == STANDING_FINISHED && runner->job->source.kind == ENDPOINT_PEER)
        await_hang_up(runner);
    stream_pool_close(&runner->pool);
    /* Only a sender may take the peer's word that all is done, and only once it has said so too. */
    if (standing == STANDING_FINISHED && session_poll(runner->session, error))
        standing = error->fault ? STANDING_REFUSED : STANDING_FINISHED;
    else if (standing == STANDING_FINISHED && !session_is_finishing(runner->session))
        standing = STANDING_UNKNOWN;
    session_free(runner->session);
    if (standing == STANDING_JOINED && runner->pool.welcomed && *runner->last.interface &&
        error->fault != FAULT_DOWN)
        send_stop(runner, job_frame_of(&runner->job->request, id), error->text);
    return standing;
}

static bool run_attempts(struct job_runner *runner, struct error *error)
{
    struct job *job = runner->job;
    for (;; runner->peer_restarts++) {
        enum standing standing = attempt(runner, error);
        if (standing != STANDING_UNKNOWN)
            return standing == STANDING_FINISHED;
        if (job->pipe_used || job->destination.kind == ENDPOINT_LISTING)
            return error_fail(error, CAUSE_CLOSED,
                              "%s no longer has the job, and a pipe or a listing cannot start "
                              "over; see `fourwire logs` there",
                              job->request.peer);
        if (runner->peer_restarts == PEER_RESTARTS_MAX)
            return error_fail(error, CAUSE_CLOSED,
                              "transfer at %s keeps losing the job; see `fourwire logs` there",
                              job->request.peer);
        tell(runner, NOTE_RESTART,
             "the peer lost track of the job, so it resumes from what is on disk");
        manifest_reset(job->manifest);
        clock_sleep_ms(runner->peer_restarts ? SEEK_MS : 0);
    }
}

/* Goes on from the record that an earlier transfer left. */
static bool take_over(struct job_runner *runner, struct error *error)
{
    struct job *job = runner->job;
    job_record_load(job);
    if (job->request.pipe)
        return error_fail(error, CAUSE_NOT_RUNNING,
                          "transfer stopped, and a pipe cannot be rewound; run the command again");
    if (++job->restarts > OWN_RESTARTS_MAX)
        return error_fail(error, CAUSE_NOT_RUNNING,
                          "transfer keeps losing this job; see `fourwire logs transfer`");
    job_record_save(job);
    tell(runner, NOTE_RESTART, "transfer was restarted");
    return true;
}

static bool await_turn(struct job *job, struct error *error)
{
    while (!job->parent && !job_table_has_turn(job->table, job)) {
        if (job_is_stopped(job, error))
            return false;
        job_set_waiting(job, "earlier jobs are running, as many as can at once");
        job_sleep(job, SEEK_MS);
    }
    return true;
}

static bool run_job(struct job_runner *runner, struct error *error)
{
    struct job *job = runner->job;
    if (job->action == ACTION_OFFLOAD || job->action == ACTION_VERIFY)
        return job->ctx->run_offload(job, error);
    return *job->request.peer ? run_attempts(runner, error) : local_copy_run(job, error);
}

void job_runner_run(void *argument)
{
    struct job *job = argument;
    struct job_runner runner = {.job = job, .begun = job->request.again, .views = job->ctx->views};
    struct error error;
    log_job(job->request.id);
    log_info("%s, with %s", job->request.action,
             *job->request.peer ? job->request.peer : "a local folder");
    if (job->destination.kind == ENDPOINT_FILES && job->destination.paths.count)
        job_set_destination(job, job->destination.paths.items[0]);
    job->manifest = *job->request.receipt ? manifest_open(job, &error) : NULL;
    bool ok = (!*job->request.receipt || job->manifest) &&
              (!job->request.again || take_over(&runner, &error)) && await_turn(job, &error) &&
              run_job(&runner, &error) && manifest_write(job->manifest, &error);
    manifest_free(job->manifest);
    if (job->fanout)
        fanout_leave(job->fanout);
    if (job->pipe >= 0)
        close(job->pipe);
    if (runner.query)
        route_query_release(runner.query);
    /* FAULT_DOWN tells the command that the next transfer will go on with the job. */
    if (!ok && error.fault == FAULT_DOWN && !job->ctx->stopping)
        error.fault = FAULT_FAILED;
    if (!ok && error.fault == FAULT_DOWN)
        job_record_save(job);
    else
        job_record_remove(job);
    job_end(job, ok ? NULL : &error);
    job_release(job);
}
