/* Runs a job in transfer and follows it to its end, through Ctrl-C and restarts of transfer. */
#pragma once

#include "cli/command.h"

#define JOB_CLIENT_COMEBACK_MS 30000 /* how long a job waits for transfer to run again */
#define JOB_CLIENT_SILENCE_MS 600000 /* and for one that runs to answer */

/* Any function may be NULL. What they are given is valid during the call. */
struct job_watcher {
    void (*note)(void *context, const struct msg_job_note *note);
    void (*progress)(void *context, const struct msg_job *job);
    void *context;
    /* Called with the progress. False stops the job, which then fails with that error. */
    bool (*check)(void *context, const struct msg_job *job, struct error *error);
};

/* Checks that the node runs, and turns `request->peer` into the peer's label. */
bool job_client_check_node(struct invocation *self, struct msg_job_request *request);
/* Does the same, and makes up `request->id`; a request that has one is of a job that exists, which
 * is only followed. `pipe` is -1 for none, and `watcher` may be NULL. False if the job could not
 * start; else `outcome->fault` tells how it went, and the outcome lives in the invocation's arena.
 */
bool job_client_run(struct invocation *self, struct msg_job_request *request, int pipe,
                    const struct job_watcher *watcher, struct msg_job *outcome);
/* Gives the job to the node to keep, and prints its id. */
bool job_client_detach(struct invocation *self, struct msg_job_request *request);
/* True once Ctrl-C or SIGTERM has stopped a job. */
bool job_client_was_interrupted(void);
