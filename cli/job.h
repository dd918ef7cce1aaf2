/* Runs a job in transfer and follows it to its end, through Ctrl-C and restarts of transfer. */
#pragma once

#include "cli/command.h"

#define JOB_COMEBACK_MS 30000 /* how long a job waits for transfer to run again */
#define JOB_RESTARTS_MAX 10   /* in a row, with no progress between them */

/* Either function may be NULL. What they are given is valid during the call. */
struct job_watcher {
    void (*note)(void *context, const struct msg_job_note *note);
    void (*progress)(void *context, const struct msg_job *job);
    void *context;
};

/* Makes up `request->id`, and turns `request->peer` into the peer's label. `pipe` is -1 for none,
 * and `watcher` may be NULL. False if the job could not start; else `outcome->fault` tells how it
 * went, and the outcome lives in the invocation's arena. */
bool job_run(struct invocation *self, struct msg_job_request *request, int pipe,
             const struct job_watcher *watcher, struct msg_job *outcome);
/* True once Ctrl-C or SIGTERM has stopped a job. */
bool job_was_interrupted(void);
