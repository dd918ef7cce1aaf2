/* Keeps a schedule for each [job] in the config, and the timer that advances them. For the loop's
 * thread. */
#pragma once

#include "services/transfer/queue/schedule.h"

struct schedules {
    struct schedule_shared shared;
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
