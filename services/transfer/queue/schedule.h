/* Starts the runs of one [job], one at a time: by the clock, when its source changes, or when
 * asked. For the loop's thread. */
#pragma once

#include "services/transfer/queue/outcome.h"
#include "services/transfer/queue/preparation.h"
#include "services/transfer/queue/runs.h"
#include "services/transfer/queue/watcher.h"

/* Timers stop while the machine sleeps and do not follow the date, so the clock is read this often.
 */
#define SCHEDULE_TICK_MS 5000

/* What all schedules have in common. */
struct schedule_shared {
    struct runs *runs;
    struct config *config;
    void (*wake)(void *context); /* asks for schedule_advance soon */
    void *context;
};

struct schedule {
    TAILQ_ENTRY(schedule) link;
    const struct schedule_shared *shared;
    const struct jobconfig *job;
    struct outcomes past;
    struct run *current, *next;      /* either may be NULL; `next` is held */
    struct preparation *preparation; /* of `current`, or NULL */
    bool whole;                      /* `current` takes in the whole source */

    struct watcher *watcher;                  /* may be NULL */
    struct error no_watcher;                  /* why, if the job should have one */
    bool missed_changes;                      /* so the next run must be whole */
    unsigned disturbed;                       /* runs in a row whose source changed under them */
    int64_t again_at, again_ms, unwatched_at; /* clock_ms; 0 for never */

    uint64_t removed_lately; /* less the files that were added since */
    int64_t removed_at;      /* clock_ms */
    bool refused;            /* so that count stands until a whole run succeeds */
};

struct schedule *schedule_new(const struct schedule_shared *shared, const struct jobconfig *job);
/* Once its past has been restored, if it has one. */
void schedule_start(struct schedule *schedule);
/* The config has been read again. A run whose settings have changed starts over. */
void schedule_set_job(struct schedule *schedule, const struct jobconfig *job);
/* Starts a run if one is due. Returns the ms for which it can be left alone. */
int64_t schedule_advance(struct schedule *schedule);
void schedule_run_ended(struct schedule *schedule, struct run *run,
                        const struct msg_job_report *report);
struct msg_schedule schedule_describe(struct schedule *schedule, struct arena *arena);
/* Stops its watcher, and the preparation of its run. */
void schedule_stop(struct schedule *schedule);
void schedule_free(struct schedule *schedule);
/* Its section has gone: frees it, forgets its past and cancels its runs. */
void schedule_remove(struct schedule *schedule);
/* Cancels a run whose section has gone. `run` may be NULL. */
void schedule_cancel_removed(struct run *run);

/* The run that was asked for last and has not ended, or NULL. */
struct run *schedule_last_run(struct schedule *schedule);
/* A run of the whole source that has not begun: a new one, or one that waits already. NULL if the
 * job is paused. */
struct run *schedule_run_now(struct schedule *schedule, struct error *error);
/* False if it has no run. */
bool schedule_cancel(struct schedule *schedule, const struct error *why);
/* `done` hears when it is stored. */
void schedule_set_paused(struct schedule *schedule, bool paused, recorder_fn *done, void *context);
