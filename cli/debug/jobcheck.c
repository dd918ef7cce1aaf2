#include "cli/debug/jobcheck.h"

#include <time.h>

#include "cli/schedules.h"
#include "cli/units.h"
#include "lib/config/jobconfig.h"
#include "lib/daemon/stack.h"
#include "proto/job.h"

#define RECENT_JOBS 200
#define RECENT_S (7 * 86400)
#define RECENT_SHOWN 5

static void check_schedule(struct diagnosis *found, const struct msg_schedule *schedule)
{
    struct arena *arena = found->arena;
    const struct msg_schedule_record *record = &schedule->record;
    const char *subject = arena_format(arena, "job %s", schedule->name);
    const char *success = schedules_when(record->last_success, arena);
    if (record->failures)
        diagnosis_add(
            found, FINDING_PROBLEM, subject,
            arena_format(arena,
                         "`fourwire wait %s` lists its errors, and `fourwire run %s` tries again.",
                         record->failed_id, schedule->name),
            "%s failed (last success: %s): %s", units_count(arena, record->failures, "run"),
            success, record->reason);
    if (job_state(schedule->state) == JOB_PAUSED)
        diagnosis_add(found, FINDING_WARNING, subject,
                      arena_format(arena, "Run `fourwire resume %s`.", schedule->name),
                      "it is paused (last success: %s)", success);
    else if (*schedule->warning)
        diagnosis_add(
            found, FINDING_WARNING, subject,
            job_state(schedule->state) == JOB_WAITING
                ? "It goes on by itself when it can."
                : "Until that is put right, changes are found later, by walking the source.",
            "%s", schedule->warning);
    else if (!record->failures)
        diagnosis_add(found, FINDING_OK, subject, "", "%s; last success: %s", schedule->state,
                      success);
}

static bool has_commands(const struct msg_schedules *view)
{
    for (size_t i = 0; i < view->schedules.count; i++) {
        const struct msg_schedule *schedule = &view->schedules.items[i];
        for (size_t j = 0; j < schedule->settings.count; j++) {
            if (jobconfig_is_command(schedule->settings.items[j].key))
                return true;
        }
    }
    return false;
}

static void check_commands(struct diagnosis *found, const struct ipc_caller *caller)
{
    struct msg_hook_problems reply;
    bool supervised = ipc_instance(caller->ipc, STACK_SUPERVISOR);
    if (!(supervised ? ipc_supervisor_hook_problems : ipc_hooks_hook_problems)(caller, NULL,
                                                                               &reply)) {
        diagnosis_add(
            found, FINDING_PROBLEM, "jobs",
            "Start the node with `fourwire up`, or run `fourwire hooks` beside its services.",
            "nothing runs the on_success and on_failure commands");
        return;
    }
    for (size_t i = 0; i < reply.problems.count; i++)
        diagnosis_add(found, FINDING_PROBLEM, "jobs",
                      "Try the command in a shell, and correct it in the config.", "%s",
                      reply.problems.items[i]);
}

/* Nobody was looking when these failed. */
static void check_detached(struct diagnosis *found, const struct ipc_caller *caller)
{
    struct msg_history history;
    if (!ipc_transfer_history(caller, &(struct msg_history_query){.most = RECENT_JOBS}, &history))
        return;
    for (size_t i = 0, shown = 0; i < history.jobs.count && shown < RECENT_SHOWN; i++) {
        const struct msg_job *job = &history.jobs.items[i];
        if (!job->detached || *job->name || job_state(job->state) != JOB_FAILED ||
            job->ended_at < time(NULL) - RECENT_S)
            continue;
        diagnosis_add(
            found, FINDING_WARNING, "jobs",
            arena_format(found->arena,
                         "`fourwire wait %s` says why, and `fourwire resume %s` tries again.",
                         job->id, job->id),
            "the detached %s of %s failed %s", job->action, job->what,
            schedules_when(job->ended_at, found->arena));
        shown++;
    }
}

void jobcheck_all(struct diagnosis *found, const struct ipc_caller *caller)
{
    struct msg_schedules view = schedules_fetch(caller);
    if (*view.store_problem)
        diagnosis_add(found, FINDING_PROBLEM, "jobs",
                      "Until then no job can be detached, and none is remembered across a restart.",
                      "%s", view.store_problem);
    for (size_t i = 0; i < view.schedules.count; i++)
        check_schedule(found, &view.schedules.items[i]);
    if (has_commands(&view))
        check_commands(found, caller);
    if (caller->ipc && ipc_instance(caller->ipc, "transfer"))
        check_detached(found, caller);
}
