/* Uses the store on a thread of its own, one task after another, so that neither the loop nor a job
 * waits for it, and a read sees every write asked for before it. For the loop's thread. */
#pragma once

#include "lib/daemon/workqueue.h"
#include "lib/ipc/call.h"
#include "services/transfer/job/job.h"
#include "services/transfer/queue/store.h"

#define RECORDER_REQUEST_MAX (32 << 10) /* of a request that the history keeps whole */

struct recorder {
    struct store *store; /* may be used directly until the first task */
    struct workqueue *thread;
    size_t waiting;
    struct error problem; /* why the last write failed; no fault if it did not */
};

/* Hears on the loop how a task went. `error` is NULL if it went well. */
typedef void recorder_fn(void *context, const struct msg_job_report *report,
                         const struct error *error);

bool recorder_open(struct recorder *recorder, const struct home *home, struct loop *loop,
                   struct error *error);
/* Finishes the writes. */
void recorder_close(struct recorder *recorder);

/* The job as it is now. The request points into the job. */
struct msg_job_report recorder_describe(struct job *job, struct arena *arena);
/* Cuts a request of over RECORDER_REQUEST_MAX bytes down to what describes it. */
void recorder_shorten(struct msg_job_report *report);
size_t recorder_size(const struct msg_job_request *request);

/* These copy their arguments. The write is durable if there is a `done`. */
void recorder_put_job(struct recorder *recorder, const struct msg_job_report *report, bool accepted,
                      recorder_fn *done, void *context);
void recorder_put_schedule(struct recorder *recorder, const char *name,
                           const struct msg_schedule_record *record, recorder_fn *done,
                           void *context);
void recorder_find(struct recorder *recorder, const char *typed, recorder_fn *done, void *context);
/* Handles the `history` call. */
void recorder_history(struct recorder *recorder, struct call *call);
