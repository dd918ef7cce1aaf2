/* Starts the runs of each [job] in the config, one at a time: by the clock, when its source
 * changes, or when asked. For the loop's thread. */
#pragma once

#include "services/transfer/queue/runs.h"

struct schedule;

struct schedules {
    struct runs *runs;
    struct config *config;
    TAILQ_HEAD(, schedule) all; /* in the config's order */
};

/* Takes each job's past from the store, and adopts the runs that were restored from it. */
void schedules_open(struct schedules *schedules, struct runs *runs, struct config *config);
/* Stops the watchers, and starts no more runs. */
void schedules_stop(struct schedules *schedules);
/* After that, once the loop has been drained. */
void schedules_free(struct schedules *schedules);
/* A run whose settings have changed starts over, and one whose section has gone is cancelled. */
void schedules_set_config(struct schedules *schedules, struct config *config);
/* For runs.ended. */
void schedules_run_ended(void *context, struct run *run, const struct msg_job_report *report);
void schedules_describe(struct schedules *schedules, struct msg_schedules *out,
                        struct arena *arena);

/* In any letter case; NULL if there is none. */
struct schedule *schedules_find(struct schedules *schedules, const char *name);
/* The run that was asked for last and has not ended, or NULL. */
struct run *schedule_last_run(struct schedule *schedule);
/* A run of the whole source that has not begun: a new one, or one that waits already. NULL if the
 * job is paused. */
struct run *schedule_run_now(struct schedule *schedule, struct error *error);
/* False if it has no run. */
bool schedule_cancel(struct schedule *schedule, const struct error *why);
/* `done` hears when it is stored. */
void schedule_set_paused(struct schedule *schedule, bool paused, recorder_fn *done, void *context);
