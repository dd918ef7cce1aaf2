#include "services/transfer/queue/schedules.h"

#include <strings.h>
#include <time.h>

static void on_tick(void *context)
{
    struct schedules *schedules = context;
    struct schedule *schedule;
    int64_t ms = SCHEDULE_TICK_MS;
    if (schedules->shared.runs->ctx->stopping || TAILQ_EMPTY(&schedules->all))
        return;
    tzset();
    TAILQ_FOREACH (schedule, &schedules->all, link) {
        int64_t rest = schedule_advance(schedule);
        ms = rest < ms ? rest : ms;
    }
    loop_after(schedules->shared.runs->ctx->loop, ms, on_tick, schedules);
}

static void tick_soon(void *context)
{
    struct schedules *schedules = context;
    loop_after(schedules->shared.runs->ctx->loop, 0, on_tick, schedules);
}

struct schedule *schedules_find(struct schedules *schedules, const char *name)
{
    struct schedule *schedule;
    TAILQ_FOREACH (schedule, &schedules->all, link) {
        if (strcasecmp(schedule->job->name, name) == 0)
            break;
    }
    return schedule;
}

void schedules_run_ended(void *context, struct run *run, const struct msg_job_report *report)
{
    struct schedule *schedule = schedules_find(context, run->name);
    if (schedule)
        schedule_run_ended(schedule, run, report);
}

static struct schedule *add(struct schedules *schedules, const struct jobconfig *job)
{
    struct schedule *schedule = schedule_new(&schedules->shared, job);
    TAILQ_INSERT_TAIL(&schedules->all, schedule, link);
    return schedule;
}

static void set_job(struct schedules *schedules, const struct jobconfig *job)
{
    struct schedule *schedule = schedules_find(schedules, job->name);
    if (!schedule) {
        schedule_start(add(schedules, job));
        return;
    }
    TAILQ_REMOVE(&schedules->all, schedule, link);
    TAILQ_INSERT_TAIL(&schedules->all, schedule, link);
    schedule_set_job(schedule, job);
}

void schedules_set_config(struct schedules *schedules, struct config *config)
{
    struct config *old = schedules->shared.config;
    schedules->shared.config = config_hold(config);
    for (struct schedule *each = TAILQ_FIRST(&schedules->all), *next; each; each = next) {
        next = TAILQ_NEXT(each, link);
        if (jobconfig_find(&config->jobs, each->job->name))
            continue;
        TAILQ_REMOVE(&schedules->all, each, link);
        schedule_remove(each);
    }
    for (size_t i = 0; i < config->jobs.count; i++)
        set_job(schedules, &config->jobs.items[i]);
    config_release(old);
    tick_soon(schedules);
}

static void restore_record(void *context, const char *name,
                           const struct msg_schedule_record *record)
{
    struct schedule *schedule = schedules_find(context, name);
    if (schedule)
        outcome_set_record(&schedule->past, record);
}

static void adopt_runs(struct schedules *schedules)
{
    for (struct run *run = TAILQ_FIRST(&schedules->shared.runs->all), *next; run; run = next) {
        next = TAILQ_NEXT(run, link);
        struct schedule *schedule = schedules_find(schedules, run->name);
        if (schedule && !schedule->next)
            schedule->next = run;
        else if (schedule)
            run_fail(run, &(struct error){FAULT_FAILED, CAUSE_CANCELLED, 0,
                                          "an earlier run of this job starts over in its place"});
        else if (*run->name)
            schedule_cancel_removed(run);
    }
}

void schedules_open(struct schedules *schedules, struct runs *runs, struct config *config)
{
    struct schedule *schedule;
    *schedules = (struct schedules){.shared = {runs, config_hold(config), tick_soon, schedules}};
    TAILQ_INIT(&schedules->all);
    for (size_t i = 0; i < config->jobs.count; i++)
        add(schedules, &config->jobs.items[i]);
    store_each_schedule(runs->recorder->store, restore_record, schedules, &runs->recorder->problem);
    adopt_runs(schedules);
    TAILQ_FOREACH (schedule, &schedules->all, link)
        schedule_start(schedule);
    tick_soon(schedules);
}

void schedules_stop(struct schedules *schedules)
{
    struct schedule *schedule;
    TAILQ_FOREACH (schedule, &schedules->all, link)
        schedule_stop(schedule);
}

void schedules_free(struct schedules *schedules)
{
    loop_cancel(schedules->shared.runs->ctx->loop, on_tick, schedules);
    for (struct schedule *each = TAILQ_FIRST(&schedules->all), *next; each; each = next) {
        next = TAILQ_NEXT(each, link);
        TAILQ_REMOVE(&schedules->all, each, link);
        schedule_free(each);
    }
    config_release(schedules->shared.config);
}

void schedules_describe(struct schedules *schedules, struct msg_schedules *out, struct arena *arena)
{
    struct schedule *schedule;
    out->schedules.count = 0;
    out->schedules.items = arena_alloc(arena, LIMIT_SCHEDULES * sizeof *out->schedules.items);
    TAILQ_FOREACH (schedule, &schedules->all, link)
        out->schedules.items[out->schedules.count++] = schedule_describe(schedule, arena);
}
