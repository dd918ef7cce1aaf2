#include "services/transfer/queue/queue.h"

#include <stdlib.h>
#include <string.h>

#include "lib/base/memory.h"
#include "lib/os/random.h"

struct errand {
    struct queue *queue;
    struct call *call;
};

static struct errand *new_errand(struct queue *queue, struct call *call)
{
    struct errand *errand = arena_alloc(call_arena(call), sizeof *errand);
    *errand = (struct errand){queue, call};
    return errand;
}

static void restore(void *context, const struct msg_job_report *report)
{
    struct queue *queue = context;
    struct run *run = runs_add(&queue->runs, &report->request, report->job.name);
    schema_copy(schema_job(), &run->last, &report->job, &run->last_arena);
    run->paused = job_state(report->job.state) == JOB_PAUSED;
    run->restored = true;
    if (!*run->name)
        run_release(run, NULL);
}

bool queue_open(struct queue *queue, struct context *ctx, struct job_table *table,
                struct config *config, struct error *error)
{
    struct recorder *recorder = &queue->recorder;
    if (!recorder_open(recorder, ctx->home, ctx->loop, error))
        return false;
    queue->runs =
        (struct runs){ctx, table, recorder, schedules_run_ended, .context = &queue->schedules};
    runs_init(&queue->runs);
    if (!store_each_pending(recorder->store, restore, queue, &recorder->problem))
        log_error("%s", recorder->problem.text);
    schedules_open(&queue->schedules, &queue->runs, config);
    return true;
}

void queue_close(struct queue *queue)
{
    recorder_close(&queue->recorder);
    schedules_free(&queue->schedules);
    runs_free(&queue->runs);
}

void queue_job_ended(struct queue *queue, struct job *job)
{
    if (runs_job_ended(&queue->runs, job) || job->action == ACTION_LS)
        return;
    struct arena arena = {0};
    struct msg_job_report report = recorder_describe(job, &arena);
    if (report.job.ended)
        recorder_put_job(&queue->recorder, &report, job->accepted, NULL, NULL);
    arena_free(&arena);
}

void queue_add_waiting(struct queue *queue, struct msg_jobs *view, struct arena *arena)
{
    struct msg_job *items =
        arena_alloc(arena, (view->jobs.count + queue->runs.count) * sizeof *items);
    struct run *run;
    size_t count = 0;
    for (size_t i = 0; i < view->jobs.count; i++) {
        const struct msg_job *job = &view->jobs.items[i];
        if (!job->detached || !runs_find(&queue->runs, job->id, &(size_t){0}))
            items[count++] = *job;
    }
    TAILQ_FOREACH (run, &queue->runs.all, link)
        items[count++] = run_describe(run, arena).job;
    view->jobs.items = items;
    view->jobs.count = count;
}

static bool check_request(struct queue *queue, const struct msg_job_request *request,
                          struct error *error)
{
    enum action action = job_action(request->action);
    size_t detached = 0;
    struct run *run;
    TAILQ_FOREACH (run, &queue->runs.all, link)
        detached += !*run->name;
    if (request->pipe || request->dry_run)
        return error_set(error, FAULT_USAGE, "%s cannot be detached, as it needs its command",
                         request->pipe ? "a job with a pipe" : "a dry run");
    if (action == ACTION_LS || action == ACTION_BENCH || action == ACTION_PUT ||
        action == ACTION_UNKNOWN)
        return error_set(error, FAULT_USAGE, "a job with the action '%s' cannot be stored",
                         request->action);
    if (request->id[strspn(request->id, "0123456789abcdef")])
        return error_set(error, FAULT_USAGE, "a job's id is made of hex digits, unlike '%s'",
                         request->id);
    if (detached >= LIMIT_STORED_JOBS ||
        queue->runs.bytes + recorder_size(request) > RUNS_BYTES_MAX)
        return error_fail(error, CAUSE_LIMIT,
                          "the node keeps at most %d jobs, with %d MiB of paths between them; wait "
                          "for some, or cancel them",
                          LIMIT_STORED_JOBS, RUNS_BYTES_MAX >> 20);
    return true;
}

static void on_submitted(void *context, const struct msg_job_report *report,
                         const struct error *error)
{
    struct call *call = ((struct errand *)context)->call;
    struct run *run =
        runs_find(&((struct errand *)context)->queue->runs, report->job.id, &(size_t){0});
    if (run && error)
        run_discard(run);
    else if (run)
        run_release(run, NULL);
    if (error)
        call_fail(call, error);
    else
        call_reply(call, &(struct msg_job_id){report->job.id});
}

void queue_submit(struct queue *queue, const struct msg_job_request *given, struct call *call)
{
    char id[JOB_ID_DIGITS + 1];
    struct error error;
    struct msg_job_request request = *given;
    random_hex(id, sizeof id);
    request.id = *request.id ? request.id : id;
    if (runs_find(&queue->runs, request.id, &(size_t){0}))
        error_set(&error, FAULT_USAGE, "a job with the id %s is stored already", request.id);
    else if (check_request(queue, &request, &error)) {
        run_save(runs_add(&queue->runs, &request, ""), on_submitted, new_errand(queue, call));
        return;
    }
    call_fail(call, &error);
}

void queue_list_schedules(struct queue *queue, struct call *call)
{
    struct msg_schedules reply = {.store_problem = queue->recorder.problem.text};
    schedules_describe(&queue->schedules, &reply, call_arena(call));
    call_reply(call, &reply);
}

static void on_report_found(void *call, const struct msg_job_report *report,
                            const struct error *error)
{
    if (error)
        call_fail(call, error);
    else
        call_reply(call, report);
}

static const char *typed_in(struct call *call)
{
    return ((const struct msg_job_id *)call_request(call))->id;
}

void queue_report_ended(struct queue *queue, struct call *call)
{
    recorder_find(&queue->recorder, typed_in(call), on_report_found, call);
}

static bool check_repeatable(const struct msg_job_report *report, struct error *error)
{
    const struct msg_job *job = &report->job;
    if (*job->name)
        return error_set(error, FAULT_USAGE,
                         "job %s has ended; `fourwire run %s` starts another run", job->id,
                         job->name);
    if (!job->fault)
        return error_set(error, FAULT_USAGE, "job %s is done, and has nothing to resume", job->id);
    return report->repeatable ||
           error_set(error, FAULT_USAGE,
                     "job %s can be resumed only by running its command again, where it was begun",
                     job->id);
}

static void on_repeat_found(void *context, const struct msg_job_report *report,
                            const struct error *error)
{
    struct errand *errand = context;
    struct error refusal;
    if (!error && check_repeatable(report, &refusal))
        queue_submit(errand->queue, &report->request, errand->call);
    else
        call_fail(errand->call, error ? error : &refusal);
}

void queue_repeat(struct queue *queue, struct call *call)
{
    recorder_find(&queue->recorder, typed_in(call), on_repeat_found, new_errand(queue, call));
}
