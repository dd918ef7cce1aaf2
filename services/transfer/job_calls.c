#include "services/transfer/job_calls.h"

#include <string.h>

#include "lib/base/clock.h"
#include "services/transfer/job/job_record.h"

#define COMEBACK_MS 5000

/* At most one is set. With none, `error` says why. */
struct target {
    const char *typed;
    struct schedule *schedule;
    struct run *run;
    struct job *job; /* held */
    bool ambiguous;
    struct error error;
};

static struct target find(const struct job_calls *calls, const char *typed)
{
    struct target target = {typed, .schedule = schedules_find(&calls->queue->schedules, typed)};
    if (target.schedule)
        return target;
    size_t runs, jobs;
    target.run = runs_find(&calls->queue->runs, typed, &runs);
    target.job = job_table_find_running(calls->table, typed, &jobs);
    bool is_run = target.run && strcmp(target.run->id, typed) == 0;
    target.ambiguous = !is_run && runs + jobs > 1;
    if (target.job && (target.run || target.ambiguous)) {
        job_release(target.job);
        target.job = NULL;
    }
    if (target.ambiguous)
        target.run = NULL;
    error_set(&target.error, FAULT_USAGE,
              "%s running job has an id that begins '%s'; see `fourwire jobs`",
              target.ambiguous ? "more than one" : "no", typed);
    return target;
}

/* A command starts its job again as soon as transfer is back, but an order may come sooner. */
static bool is_on_its_way(const struct job_calls *calls, struct target *target)
{
    if (target->schedule || target->run || target->job || target->ambiguous ||
        clock_ms() - calls->started > COMEBACK_MS || !job_record_exists(calls->home, target->typed))
        return false;
    error_set(&target->error, FAULT_DOWN, "transfer has just restarted; try again");
    error_because(&target->error, CAUSE_WOULD_BLOCK);
    return true;
}

static void reply_id(struct call *call, const char *id)
{
    call_reply(call, &(struct msg_job_id){id});
}

/* It holds in memory whether or not it could be stored, which `status` tells. */
static void on_stored(void *call, const struct msg_job_report *report, const struct error *error)
{
    const struct msg_job_id *typed = call_request(call);
    reply_id(call, !error && report->job.id ? report->job.id : typed->id);
}

static void report(const struct job_calls *calls, const struct target *target, struct call *call)
{
    struct run *run = target->schedule ? schedule_last_run(target->schedule) : target->run;
    struct job *job = target->job;
    if (run || job) {
        struct msg_job_report reply =
            run ? run_describe(run, call_arena(call)) : recorder_describe(job, call_arena(call));
        recorder_shorten(&reply);
        call_reply(call, &reply);
    } else if (target->ambiguous) {
        call_fail(call, &target->error);
    } else {
        queue_report_ended(calls->queue, call);
    }
}

static void set_paused(const struct job_calls *calls, struct target *target, bool paused,
                       struct call *call)
{
    bool runs = target->job && !job_has_ended(target->job, NULL);
    if (target->schedule) {
        schedule_set_paused(target->schedule, paused, on_stored, call);
    } else if (target->run) {
        run_set_paused(target->run, paused);
        run_save(target->run, on_stored, call);
    } else if (runs || (target->job && target->job->paused)) {
        if (handoff_server_set_paused(calls->server, target->job, paused, &target->error))
            reply_id(call, target->job->request.id);
        else
            call_fail(call, &target->error);
    } else if (paused || target->ambiguous) {
        call_fail(call, &target->error);
    } else {
        queue_repeat(calls->queue, call);
    }
}

/* Of a stored job, the answer comes once that is on disk. */
static void cancel(const struct job_calls *calls, struct target *target, struct call *call)
{
    struct error why;
    struct run *run = target->schedule ? schedule_last_run(target->schedule) : target->run;
    error_fail(&why, CAUSE_CANCELLED, "the job was cancelled");
    if (run) {
        const char *id = arena_text(call_arena(call), run->id);
        if (target->schedule)
            schedule_cancel(target->schedule, &why);
        else
            run_fail(run, &why);
        recorder_find(&calls->queue->recorder, id, on_stored, call);
    } else if (target->job) {
        handoff_server_cancel(calls->server, target->job, why.text);
        reply_id(call, target->job->request.id);
    } else if (target->schedule) {
        error_set(&why, FAULT_USAGE,
                  "the job '%s' is not running; `fourwire pause %s` keeps it from starting",
                  target->typed, target->typed);
        call_fail(call, &why);
    } else {
        call_fail(call, &target->error);
    }
}

static void run_now(struct target *target, struct call *call)
{
    error_set(&target->error, FAULT_USAGE,
              "the node knows no [job %s]; add it to the config, and run `fourwire reload`",
              target->typed);
    struct run *run = target->schedule ? schedule_run_now(target->schedule, &target->error) : NULL;
    if (run)
        run_save(run, on_stored, call);
    else
        call_fail(call, &target->error);
}

void job_calls_handle(const struct job_calls *calls, struct call *call)
{
    const struct method *method = call_method(call);
    struct target target = find(calls, ((const struct msg_job_id *)call_request(call))->id);
    if (is_on_its_way(calls, &target))
        call_fail(call, &target.error);
    else if (method == &method_transfer_report)
        report(calls, &target, call);
    else if (method == &method_transfer_cancel)
        cancel(calls, &target, call);
    else if (method == &method_transfer_run)
        run_now(&target, call);
    else
        set_paused(calls, &target, method == &method_transfer_pause, call);
    if (target.job)
        job_release(target.job);
}
