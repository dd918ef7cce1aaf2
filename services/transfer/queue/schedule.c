#include "services/transfer/queue/schedule.h"

#include <stdlib.h>
#include <time.h>

#include "lib/base/clock.h"
#include "lib/base/memory.h"
#include "lib/base/text.h"
#include "lib/os/random.h"
#include "proto/digest.h"
#include "services/transfer/queue/due.h"
#include "services/transfer/queue/hook_call.h"
#include "services/transfer/queue/job_settings.h"

#define PATIENCE_MS ((int64_t)86400 * 1000) /* with an absent peer, unless the job has `retry` */
/* After a watched job fails, its whole source is tried again: first soon, then half as often. */
#define AGAIN_FIRST_MS 30000
#define AGAIN_LAST_MS 3600000
/* What cannot be watched is walked instead, for a twentieth of the time at most. */
#define UNWATCHED_MS 10000
#define UNWATCHED_REST 19
#define DISTURBED_MAX 5       /* runs in a row that are done again before one counts as failed */
#define REMOVAL_REST_MS 60000 /* after which a watched mirror's removals are counted anew */

static void wake(const struct schedule *schedule)
{
    schedule->shared->wake(schedule->shared->context);
}

static void save(struct schedule *schedule, recorder_fn *done, void *context)
{
    recorder_put_schedule(schedule->shared->runs->recorder, schedule->job->name,
                          &schedule->past.record, done, context);
}

static void abandon_preparation(struct schedule *schedule)
{
    if (schedule->preparation)
        preparation_abandon(schedule->preparation);
    schedule->preparation = NULL;
}

static void on_prepared(void *context, const struct msg_job_request *request,
                        const struct error *error)
{
    struct schedule *schedule = context;
    const struct jobconfig *job = schedule->job;
    schedule->preparation = NULL;
    schedule->current->patience_ms = job->has_retry ? (int64_t)job->retry * 1000 : PATIENCE_MS;
    if (!request) {
        run_fail(schedule->current, error);
        return;
    }
    if (!schedule->refused && clock_ms() - schedule->removed_at > REMOVAL_REST_MS)
        schedule->removed_lately = 0;
    struct msg_job_request counted = *request;
    counted.options.removed_lately = schedule->removed_lately;
    run_release(schedule->current, &counted);
}

/* With no `paths`, of the whole source. */
static void prepare(struct schedule *schedule, struct strings paths)
{
    const struct schedule_shared *shared = schedule->shared;
    abandon_preparation(schedule);
    run_hold(schedule->current);
    *schedule->current->reason = '\0';
    schedule->whole = !paths.count || !*paths.items[0] || schedule->missed_changes;
    if (schedule->whole) {
        paths.count = 0;
        schedule->missed_changes = false;
        schedule->again_at = 0;
        if (schedule->watcher)
            watcher_clear(schedule->watcher);
    }
    schedule->preparation = preparation_start(shared->runs->ctx, shared->config, schedule->job,
                                              paths, on_prepared, schedule);
}

static struct run *new_run(struct schedule *schedule)
{
    char id[JOB_ID_DIGITS + 1];
    struct arena arena = {0};
    struct msg_job_request outline = job_settings_outline(schedule->job, &arena);
    random_hex(id, sizeof id);
    outline.id = id;
    struct run *run = runs_add(schedule->shared->runs, &outline, schedule->job->name);
    arena_free(&arena);
    return run;
}

static int64_t earlier(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

/* Milliseconds until the whole source is due; the watcher's state is all zeros if it has none. */
static int64_t until_whole(struct schedule *schedule, const struct watcher_state *watch)
{
    int64_t now = time(NULL), ms = SCHEDULE_TICK_MS;
    if (due_correct(schedule->job, &schedule->past.record, now))
        save(schedule, NULL, NULL);
    int64_t due = due_next(schedule->job, &schedule->past.record);
    if (due)
        ms = earlier(due - now, SCHEDULE_TICK_MS / 1000) * 1000;
    if (schedule->again_at)
        ms = earlier(ms, schedule->again_at - clock_ms());
    if (*watch->problem || schedule->no_watcher.fault)
        ms = earlier(ms, schedule->unwatched_at - clock_ms());
    return ms;
}

int64_t schedule_advance(struct schedule *schedule)
{
    struct watcher_state watch = {.ready = true, .due = INT64_MAX};
    if (schedule->watcher)
        watch = watcher_state(schedule->watcher);
    /* A walk that began before the watch would leave a gap. */
    if (schedule->current || schedule->past.record.paused || !watch.ready)
        return SCHEDULE_TICK_MS;
    int64_t whole_ms = schedule->next ? 0 : until_whole(schedule, &watch);
    int64_t ms = earlier(whole_ms, watch.due - clock_ms());
    if (ms > 0)
        return ms;
    struct arena arena = {0};
    struct strings paths =
        whole_ms > 0 ? watcher_take(schedule->watcher, &arena) : (struct strings){0};
    /* What was quiet a moment ago may have changed again. */
    if (whole_ms <= 0 || paths.count) {
        schedule->current = schedule->next ? schedule->next : new_run(schedule);
        schedule->next = NULL;
        prepare(schedule, paths);
    }
    arena_free(&arena);
    return 0;
}

/* Only a run of the whole source can show that a watched job is well again. */
static void plan_another_try(struct schedule *schedule)
{
    if (!schedule->past.record.failures)
        schedule->again_ms = 0;
    if (!schedule->job->watch || !schedule->past.record.failures || schedule->again_at)
        return;
    schedule->again_ms =
        schedule->again_ms ? earlier(2 * schedule->again_ms, AGAIN_LAST_MS) : AGAIN_FIRST_MS;
    schedule->again_at = clock_ms() + schedule->again_ms;
}

/* Sending a few changes makes good no earlier failure. */
static void note_outcome(struct schedule *schedule, const struct msg_job_report *report)
{
    struct arena arena = {0};
    struct msg_hook_request hook = {.job = outcome_explain(report, &arena)};
    bool failed = report->job.fault;
    if (failed || schedule->whole || !schedule->past.record.failures) {
        outcome_count(&schedule->past, &hook.job);
        hook.record = schedule->past.record;
        if (*(failed ? schedule->job->on_failure : schedule->job->on_success))
            hook_call(schedule->shared->runs->ctx, &hook);
    }
    arena_free(&arena);
}

/* A watched folder is in use, so what it holds may change or go while a run reads it. That is no
 * failure. The watcher has seen those changes, but a mirror has also put off its removals. */
static bool is_made_good_later(struct schedule *schedule, const struct msg_job_report *report)
{
    if (!report->job.fault)
        schedule->disturbed = 0;
    if (!report->job.fault || !schedule->watcher || !outcome_may_be_from_changes(report))
        return false;
    if (!report->request.options.mirror && outcome_is_only_changes(report))
        return true;
    if (schedule->disturbed == DISTURBED_MAX)
        return false;
    schedule->disturbed++;
    watcher_put_back(schedule->watcher,
                     schedule->whole ? (struct strings){0} : report->request.paths);
    return true;
}

/* Emptying a folder takes a while, and a watcher sees it as many runs that each remove little. */
static void count_removals(struct schedule *schedule, const struct msg_job *job)
{
    uint64_t count = schedule->removed_lately + job->removed;
    uint64_t added = job->files > job->skipped ? job->files - job->skipped : 0;
    bool mended = schedule->refused && schedule->whole && !job->fault;
    schedule->removed_lately = schedule->job->watch && !mended && count > added ? count - added : 0;
    schedule->refused = !mended && (schedule->refused || job->cause == CAUSE_REFUSED);
    if (job->removed)
        schedule->removed_at = clock_ms();
}

void schedule_run_ended(struct schedule *schedule, struct run *run,
                        const struct msg_job_report *report)
{
    const struct msg_job *job = &report->job;
    if (schedule->next == run)
        schedule->next = NULL;
    if (schedule->current != run)
        return;
    schedule->current = NULL;
    abandon_preparation(schedule);
    count_removals(schedule, job);
    if (job_state(job->state) == JOB_CANCELLED)
        schedule->missed_changes = true;
    else if (!is_made_good_later(schedule, report))
        note_outcome(schedule, report);
    plan_another_try(schedule);
    /* The failure has been told, and the job goes back to waiting for its peer. */
    bool still_due = job->fault == FAULT_UNREACHABLE && !schedule->job->has_retry;
    if (still_due && schedule->job->watch)
        schedule->again_at = clock_ms();
    if (schedule->whole && !still_due) {
        bool ran = run->launched_at && job_state(job->state) != JOB_CANCELLED;
        schedule->past.record.last_run = ran ? run->launched_at : job->ended_at;
        schedule->unwatched_at =
            clock_ms() + UNWATCHED_MS + (int64_t)(job->seconds * 1000 * UNWATCHED_REST);
    }
    save(schedule, NULL, NULL);
    wake(schedule);
}

struct run *schedule_last_run(struct schedule *schedule)
{
    return schedule->next ? schedule->next : schedule->current;
}

struct run *schedule_run_now(struct schedule *schedule, struct error *error)
{
    struct run *current = schedule->current;
    if (schedule->past.record.paused || (current && current->paused)) {
        error_set(error, FAULT_USAGE, "the job '%s' is paused; `fourwire resume %s` lets it run",
                  schedule->job->name, schedule->job->name);
        return NULL;
    }
    if (!schedule->next && current && !current->job && schedule->whole)
        return current;
    if (!schedule->next)
        schedule->next = new_run(schedule);
    if (current)
        text_copy(schedule->next->reason, sizeof schedule->next->reason,
                  "an earlier run of this job has not ended");
    wake(schedule);
    return schedule->next;
}

bool schedule_cancel(struct schedule *schedule, const struct error *why)
{
    bool any = schedule_last_run(schedule) != NULL;
    if (schedule->next)
        run_fail(schedule->next, why);
    if (schedule->current)
        run_fail(schedule->current, why);
    return any;
}

void schedule_set_paused(struct schedule *schedule, bool paused, recorder_fn *done, void *context)
{
    schedule->past.record.paused = paused;
    if (schedule->current)
        run_set_paused(schedule->current, paused);
    if (schedule->next)
        run_set_paused(schedule->next, paused);
    save(schedule, done, context);
    wake(schedule);
}

static void stop_watching(struct schedule *schedule)
{
    if (schedule->watcher)
        watcher_stop(schedule->watcher);
    schedule->watcher = NULL;
    schedule->no_watcher = (struct error){0};
}

static void watch_anew(struct schedule *schedule)
{
    const struct schedule_shared *shared = schedule->shared;
    stop_watching(schedule);
    schedule->again_at = schedule->again_ms = 0;
    schedule->removed_lately = 0;
    if (schedule->job->watch)
        schedule->watcher = watcher_start(shared->runs->ctx, shared->config, schedule->job,
                                          shared->wake, shared->context, &schedule->no_watcher);
}

/* A job with other ends has no past, and a time that was set just now has not been missed. */
static void fit_record(struct schedule *schedule)
{
    const struct jobconfig *job = schedule->job;
    struct msg_schedule_record *record = &schedule->past.record;
    struct digest ends = job_settings_ends_digest(job);
    struct digest times = digest_of(job->at, job->at_count * sizeof *job->at);
    if (!digest_equal(ends, record->ends))
        outcome_set_record(&schedule->past,
                           &(struct msg_schedule_record){ends, .paused = record->paused});
    if (digest_equal(times, record->times))
        return;
    record->times = times;
    record->since = time(NULL);
    save(schedule, NULL, NULL);
}

struct schedule *schedule_new(const struct schedule_shared *shared, const struct jobconfig *job)
{
    struct schedule *schedule = memory_zeroed(sizeof *schedule);
    schedule->shared = shared;
    schedule->job = job;
    outcome_set_record(&schedule->past, &(struct msg_schedule_record){0});
    return schedule;
}

void schedule_start(struct schedule *schedule)
{
    fit_record(schedule);
    watch_anew(schedule);
}

void schedule_set_job(struct schedule *schedule, const struct jobconfig *job)
{
    bool same = job_settings_copy_alike(schedule->job, job);
    bool rewatch = !same || schedule->job->watch != job->watch || schedule->no_watcher.fault;
    schedule->job = job;
    fit_record(schedule);
    if (rewatch)
        watch_anew(schedule);
    if (!same && schedule->current)
        prepare(schedule, (struct strings){0});
}

void schedule_stop(struct schedule *schedule)
{
    abandon_preparation(schedule);
    stop_watching(schedule);
}

void schedule_free(struct schedule *schedule)
{
    schedule_stop(schedule);
    free(schedule);
}

void schedule_cancel_removed(struct run *run)
{
    struct error why;
    error_fail(&why, CAUSE_CANCELLED, "its section is no longer in the config");
    if (run)
        run_fail(run, &why);
}

void schedule_remove(struct schedule *schedule)
{
    struct run *current = schedule->current, *next = schedule->next;
    recorder_put_schedule(schedule->shared->runs->recorder, schedule->job->name, NULL, NULL, NULL);
    schedule_free(schedule);
    schedule_cancel_removed(next);
    schedule_cancel_removed(current);
}

struct msg_schedule schedule_describe(struct schedule *schedule, struct arena *arena)
{
    const struct jobconfig *job = schedule->job;
    struct run *run = schedule->current ? schedule->current : schedule->next;
    bool paused = schedule->past.record.paused || (run && run->paused);
    bool waits = run && !run->job && *run->reason;
    const char *unwatched = schedule->watcher
                                ? arena_text(arena, watcher_state(schedule->watcher).problem)
                                : schedule->no_watcher.text;
    return (struct msg_schedule){.name = job->name,
                                 .settings = {job->settings, job->setting_count},
                                 .state = paused  ? "paused"
                                          : waits ? "waiting"
                                          : run   ? "running"
                                                  : "idle",
                                 .id = run ? run->id : "",
                                 .next_run =
                                     paused || run ? 0 : due_next(job, &schedule->past.record),
                                 .watched = job->watch,
                                 .warning = waits ? run->reason : unwatched,
                                 .record = schedule->past.record};
}
