/* The jobs that the node runs with no command attached: detached ones, and the runs of each [job].
 * A run waits without a thread until its peer answers, is then an ordinary job, and comes back here
 * if it is paused or loses its peer. For the loop's thread. */
#pragma once

#include "services/transfer/job/job_table.h"
#include "services/transfer/queue/recorder.h"

#define RUNS_AT_ONCE_MAX 16       /* detached jobs; a [job] never waits for them */
#define RUNS_BYTES_MAX (64 << 20) /* of all requests that wait */
#define RUNS_FOR_EVER INT64_MAX

struct run {
    TAILQ_ENTRY(run) link;
    struct runs *runs;
    char id[LIMIT_WORD + 1], name[LIMIT_WORD + 1];
    struct arena arena;
    struct msg_job_request request;
    size_t size;
    struct job *job; /* while it runs */
    struct arena last_arena;
    struct msg_job last;         /* as it was when it last ran */
    char reason[ERROR_TEXT_MAX]; /* why it waits */

    bool held; /* its request is not ready, or not yet stored */
    bool paused;
    bool doomed;                      /* run_fail waits for its job to stop */
    bool restored;                    /* an earlier transfer may have been running it */
    int64_t patience_ms;              /* with an absent peer */
    int64_t absent_since, not_before; /* clock_ms, or 0 */
    int64_t launched_at;              /* seconds since 1970, or 0 */
};

struct runs {
    struct context *ctx;
    struct job_table *table;
    struct recorder *recorder;
    /* A run with a name has ended, and is freed after this call. */
    void (*ended)(void *context, struct run *run, const struct msg_job_report *report);
    void *context;

    TAILQ_HEAD(, run) all; /* the oldest first */
    size_t count, bytes;
    LIST_HEAD(, probe) probes;
};

/* Set the fields down to `context` first. */
void runs_init(struct runs *runs);
/* Once no job runs and the loop has been drained. What has not ended stays in the store. */
void runs_free(struct runs *runs);

/* The new run is held. `name` is "" for a detached job. */
struct run *runs_add(struct runs *runs, const struct msg_job_request *request, const char *name);
/* The run whose id begins so; `count` tells how many there are. */
struct run *runs_find(struct runs *runs, const char *prefix, size_t *count);
/* Starts what can start. With `look_again`, absent peers are asked for at once. */
void runs_advance(struct runs *runs, bool look_again);
/* Takes any job that has ended. False if it is not a run's. */
bool runs_job_ended(struct runs *runs, struct job *job);

/* The request points into the run. */
struct msg_job_report run_describe(struct run *run, struct arena *arena);
/* Stores it as it is now; `done` hears when that is on disk. */
void run_save(struct run *run, recorder_fn *done, void *context);
/* Stops it if it runs, until run_release. */
void run_hold(struct run *run);
/* Lets it start, with a new request unless that is NULL. */
void run_release(struct run *run, const struct msg_job_request *request);
void run_set_paused(struct run *run, bool paused);
/* Ends it, now or once its job has stopped. */
void run_fail(struct run *run, const struct error *error);
/* Forgets a held run, as if it had never been. */
void run_discard(struct run *run);
