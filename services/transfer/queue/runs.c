#include "services/transfer/queue/runs.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "lib/base/clock.h"
#include "lib/base/memory.h"
#include "lib/base/text.h"
#include "services/transfer/client/job_runner.h"
#include "services/transfer/job/job_record.h"

#define PROBE_MS 2000 /* between two questions about an absent peer */
#define PROBE_CALL_MS 8000
/* A job with no wire keeps its threads, and the machine awake, for this long at most. */
#define RETRY_MAX_S 60

/* Asks the router about the peers of all runs that have the same ones. */
struct probe {
    LIST_ENTRY(probe) link;
    struct runs *runs;
    char peers[2][LIMIT_NAME + 1];
    bool fresh;
    struct error absence; /* no fault if waiting will not help */
};

static void on_timer(void *runs)
{
    runs_advance(runs, false);
}

static void advance_soon(struct runs *runs)
{
    loop_after(runs->ctx->loop, 0, on_timer, runs);
}

void runs_init(struct runs *runs)
{
    TAILQ_INIT(&runs->all);
    LIST_INIT(&runs->probes);
}

static void set_request(struct run *run, const struct msg_job_request *request)
{
    arena_free(&run->arena);
    schema_copy(schema_job_request(), &run->request, request, &run->arena);
    run->request.id = run->id;
    run->runs->bytes -= run->size;
    run->size = recorder_size(&run->request);
    run->runs->bytes += run->size;
}

struct run *runs_add(struct runs *runs, const struct msg_job_request *request, const char *name)
{
    struct run *run = memory_zeroed(sizeof *run);
    run->runs = runs;
    run->held = true;
    bool waits_for_ever = !request->start_ms || request->start_ms > DURATION_MAX * 1000;
    run->patience_ms = waits_for_ever ? RUNS_FOR_EVER : (int64_t)request->start_ms;
    text_copy(run->id, sizeof run->id, request->id);
    text_copy(run->name, sizeof run->name, name);
    set_request(run, request);
    schema_clear(schema_job(), &run->last);
    TAILQ_INSERT_TAIL(&runs->all, run, link);
    runs->count++;
    return run;
}

static void unlist(struct run *run)
{
    TAILQ_REMOVE(&run->runs->all, run, link);
    run->runs->count--;
    run->runs->bytes -= run->size;
}

static void free_run(struct run *run)
{
    if (run->job)
        job_release(run->job);
    arena_free(&run->arena);
    arena_free(&run->last_arena);
    free(run);
}

void run_discard(struct run *run)
{
    unlist(run);
    free_run(run);
}

void runs_free(struct runs *runs)
{
    loop_cancel(runs->ctx->loop, on_timer, runs);
    for (struct run *run = TAILQ_FIRST(&runs->all), *next; run; run = next) {
        next = TAILQ_NEXT(run, link);
        run_discard(run);
    }
}

struct run *runs_find(struct runs *runs, const char *prefix, size_t *count)
{
    struct run *run, *found = NULL;
    *count = 0;
    TAILQ_FOREACH (run, &runs->all, link) {
        if (strcmp(run->id, prefix) == 0) {
            *count = 1;
            return run;
        }
        if (*prefix && strncmp(run->id, prefix, strlen(prefix)) == 0) {
            found = run;
            ++*count;
        }
    }
    return found;
}

struct msg_job_report run_describe(struct run *run, struct arena *arena)
{
    const struct msg_job_request *request = &run->request;
    if (run->job && !run->job->stopped) {
        struct msg_job_report report = recorder_describe(run->job, arena);
        report.request = *request;
        /* Whether it has ended is for runs_job_ended to say. */
        if (!report.job.ended)
            return report;
    }
    struct msg_job_report report = {.request = *request, .repeatable = true};
    struct msg_job *job = &report.job;
    bool fetches = job_action(request->action) == ACTION_GET;
    schema_copy(schema_job(), job, &run->last, arena);
    job->id = run->id;
    job->name = run->name;
    job->action = request->action;
    job->peer = request->peer;
    job->direction = fetches ? "in" : "out";
    job->what = !fetches && request->local.count ? request->local.items[0]
                : request->sources.count         ? request->sources.items[0]
                                                 : request->remote;
    job->state = job_state_name(run->paused    ? JOB_PAUSED
                                : *run->reason ? JOB_WAITING
                                               : JOB_CONNECTING);
    job->reason = run->paused ? "" : run->reason;
    job->detached = job->repeatable = true;
    job->ended = false;
    job->fault = job->cause = 0;
    return report;
}

void run_save(struct run *run, recorder_fn *done, void *context)
{
    struct arena arena = {0};
    struct msg_job_report report = run_describe(run, &arena);
    if (run->doomed)
        recorder_find(run->runs->recorder, run->id, done, context);
    else
        recorder_put_job(run->runs->recorder, &report, false, done, context);
    arena_free(&arena);
}

static void on_end_stored(void *context, const struct msg_job_report *report,
                          const struct error *error)
{
    (void)context;
    if (error)
        log_warn("job %s has ended, but may run again after a restart", report->job.id);
}

/* The end of a detached job is made durable: a mirror that was cancelled must not come back. */
static void finish(struct run *run, struct msg_job_report *report)
{
    struct runs *runs = run->runs;
    bool durable = !*run->name || job_state(report->job.state) == JOB_CANCELLED;
    report->request = run->request;
    recorder_put_job(runs->recorder, report, false, durable ? on_end_stored : NULL, NULL);
    unlist(run);
    if (*run->name)
        runs->ended(runs->context, run, report);
    free_run(run);
    advance_soon(runs);
}

static void keep_progress(struct run *run)
{
    arena_reset(&run->last_arena);
    pthread_mutex_lock(&run->job->lock);
    job_describe(run->job, &run->last, &run->last_arena);
    pthread_mutex_unlock(&run->job->lock);
}

void run_fail(struct run *run, const struct error *error)
{
    if (run->job) {
        run->job->paused = false;
        run->doomed = true;
        keep_progress(run);
        job_fail(run->job, error);
    }
    struct arena arena = {0};
    struct msg_job_report report = run_describe(run, &arena);
    struct msg_job *job = &report.job;
    job->state = job_state_name(error->cause == CAUSE_CANCELLED ? JOB_CANCELLED : JOB_FAILED);
    job->ended = true;
    job->ended_at = time(NULL);
    job->fault = error->fault;
    job->cause = error->cause;
    job->reason = error->text;
    if (run->job) {
        /* The job takes a moment to stop, and a crash meanwhile must not bring it back. */
        recorder_put_job(run->runs->recorder, &report, false, on_end_stored, NULL);
    } else {
        log_job(run->id);
        log_warn("%s: %s", job->state, error->text);
        log_job(NULL);
        job_table_count_failure(run->runs->table);
        finish(run, &report);
    }
    arena_free(&arena);
}

static void interrupt(struct run *run)
{
    if (!run->job || run->job->stopped)
        return;
    keep_progress(run);
    job_table_pause(run->job);
}

void run_hold(struct run *run)
{
    run->held = true;
    interrupt(run);
}

void run_release(struct run *run, const struct msg_job_request *request)
{
    if (request)
        set_request(run, request);
    run->held = false;
    advance_soon(run->runs);
}

void run_set_paused(struct run *run, bool paused)
{
    run->paused = paused;
    run->absent_since = run->not_before = 0;
    *run->reason = '\0';
    if (paused)
        interrupt(run);
    advance_soon(run->runs);
}

/* False if the run has waited for as long as it may. */
static bool note_absence(struct run *run, const char *why, int64_t now)
{
    if (!*run->reason) {
        log_job(run->id);
        log_info("waiting: %s", why);
        log_job(NULL);
    }
    text_copy(run->reason, sizeof run->reason, why);
    run->absent_since = run->absent_since ? run->absent_since : now;
    run->not_before = now + PROBE_MS;
    return now - run->absent_since < run->patience_ms;
}

/* Whether the job stopped for a reason that passes. */
static bool goes_on(struct run *run, struct job *job, const struct error *error)
{
    if (run->doomed)
        return false;
    if (job->welcomed)
        run->absent_since = 0;
    if (error->fault == FAULT_UNREACHABLE && job->action != ACTION_OFFLOAD)
        return note_absence(run, "its peer is out of reach", clock_ms());
    return error->fault == FAULT_DOWN || (job->paused && error->cause == CAUSE_CANCELLED);
}

bool runs_job_ended(struct runs *runs, struct job *job)
{
    struct run *run;
    struct error error;
    TAILQ_FOREACH (run, &runs->all, link) {
        if (run->job == job)
            break;
    }
    if (!run || !job_has_ended(job, &error))
        return false;
    if (goes_on(run, job, &error)) {
        /* The record counts restarts, to catch a job that crashes transfer. This was none. */
        job_record_remove(job);
        keep_progress(run);
        job_table_forget(runs->table, job);
        job_release(job);
        run->job = NULL;
        advance_soon(runs);
        return true;
    }
    struct arena arena = {0};
    job->paused = false;
    struct msg_job_report report = recorder_describe(job, &arena);
    finish(run, &report);
    arena_free(&arena);
    return true;
}

static bool launch(struct run *run, struct error *error)
{
    struct runs *runs = run->runs;
    struct msg_job_request request = run->request;
    request.again = run->restored;
    request.start_ms = 0;
    request.retry = request.retry < RETRY_MAX_S ? request.retry : RETRY_MAX_S;
    /* An offload does its own waiting, as each new start would read the whole card again. */
    if (job_action(request.action) == ACTION_OFFLOAD) {
        request.start_ms = run->patience_ms < INT32_MAX ? (uint64_t)run->patience_ms : INT32_MAX;
        request.retry = request.start_ms / 1000;
    }
    struct config *config = job_table_config(runs->table);
    struct job *job = job_new(runs->ctx, config, &request, error);
    config_release(config);
    if (!job)
        return false;
    job->detached = true;
    job->name = arena_text(&job->arena, run->name);
    job_record_carry(job, &run->last);
    if (!job_table_add(runs->table, job, error)) {
        job_release(job);
        return false;
    }
    if (!context_spawn(runs->ctx, "job", job_runner_run, job_hold(job), error)) {
        job_release(job);
        job_table_forget(runs->table, job);
        job_release(job);
        return false;
    }
    run->job = job;
    run->restored = false;
    run->launched_at = time(NULL);
    *run->reason = '\0';
    return true;
}

static size_t count_detached_running(struct runs *runs)
{
    size_t count = 0;
    struct run *run;
    TAILQ_FOREACH (run, &runs->all, link)
        count += run->job && !*run->name;
    return count;
}

static bool is_ready(struct run *run, size_t running)
{
    if (run->job || run->held || run->paused)
        return false;
    if (*run->name || running < RUNS_AT_ONCE_MAX)
        return true;
    text_copy(run->reason, sizeof run->reason, "earlier jobs are running, as many as can at once");
    return false;
}

static void start(struct run *run, size_t *running)
{
    struct error error;
    if (launch(run, &error)) {
        *running += !*run->name;
        return;
    }
    text_copy(run->reason, sizeof run->reason, error.text);
    run->not_before = clock_ms() + PROBE_MS;
}

static bool is_about(const struct probe *probe, const struct run *run)
{
    return strcmp(probe->peers[0], run->request.peer) == 0 &&
           strcmp(probe->peers[1], run->request.from_peer) == 0;
}

static void give_up(struct run *run, const struct error *absence, int64_t now)
{
    struct error error = *absence;
    error.fault = FAULT_UNREACHABLE;
    error.cause = CAUSE_UNREACHABLE;
    error_wrap(&error, "gave up after %s",
               text_duration((double)(now - run->absent_since) / 1000).text);
    run_fail(run, &error);
}

static void on_probed(void *context)
{
    struct probe *probe = context;
    struct runs *runs = probe->runs;
    size_t running = count_detached_running(runs);
    int64_t now = clock_ms();
    LIST_REMOVE(probe, link);
    for (struct run *run = TAILQ_FIRST(&runs->all), *next; run && !runs->ctx->stopping;
         run = next) {
        next = TAILQ_NEXT(run, link);
        if (!is_about(probe, run) || !is_ready(run, running))
            continue;
        if (!probe->absence.fault)
            start(run, &running);
        else if (!note_absence(run, probe->absence.text, now))
            give_up(run, &probe->absence, now);
    }
    advance_soon(runs);
    free(probe);
}

/* A peer that is unknown or does not trust us is left for the job to report. */
static void ask_router(struct probe *probe, const char *peer)
{
    struct arena arena = {0};
    struct error error;
    struct msg_route route;
    struct ipc_caller caller = {probe->runs->ctx->ipc, &arena, &error, .timeout_ms = PROBE_CALL_MS};
    if (!ipc_router_route(&caller, &(struct msg_route_query){peer, .fresh = probe->fresh},
                          &route)) {
        if (error.fault == FAULT_DOWN)
            probe->absence = error;
    } else if (route.fault == FAULT_UNREACHABLE) {
        error_set(&probe->absence, FAULT_UNREACHABLE, "%s is out of reach: %s", peer, route.reason);
    }
    arena_free(&arena);
}

static void run_probe(void *context)
{
    struct probe *probe = context;
    for (size_t i = 0; i < COUNT_OF(probe->peers) && !probe->absence.fault; i++) {
        if (*probe->peers[i])
            ask_router(probe, probe->peers[i]);
    }
    loop_post(probe->runs->ctx->loop, on_probed, probe);
}

static void look_for_peers(struct run *run, int64_t now)
{
    struct runs *runs = run->runs;
    struct probe *probe;
    struct error error;
    LIST_FOREACH (probe, &runs->probes, link) {
        if (is_about(probe, run))
            return;
    }
    probe = memory_zeroed(sizeof *probe);
    *probe = (struct probe){.runs = runs, .fresh = run->absent_since != 0};
    text_copy(probe->peers[0], sizeof probe->peers[0], run->request.peer);
    text_copy(probe->peers[1], sizeof probe->peers[1], run->request.from_peer);
    if (context_spawn(runs->ctx, "route query", run_probe, probe, &error)) {
        LIST_INSERT_HEAD(&runs->probes, probe, link);
        return;
    }
    free(probe);
    text_copy(run->reason, sizeof run->reason, error.text);
    run->not_before = now + PROBE_MS;
}

void runs_advance(struct runs *runs, bool look_again)
{
    size_t running = count_detached_running(runs);
    int64_t now = clock_ms(), soonest = INT64_MAX;
    struct run *run;
    TAILQ_FOREACH (run, &runs->all, link) {
        if (runs->ctx->stopping || !is_ready(run, running))
            continue;
        if (look_again || run->not_before <= now)
            look_for_peers(run, now);
        if (run->not_before > now && run->not_before < soonest)
            soonest = run->not_before;
    }
    if (soonest != INT64_MAX)
        loop_after(runs->ctx->loop, soonest - now, on_timer, runs);
}
