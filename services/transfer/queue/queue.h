/* The jobs that the node keeps, and the history of all jobs; docs/jobs.md says what users see. For
 * the loop's thread. Each function that takes a call answers it, then or later. */
#pragma once

#include "services/transfer/queue/schedules.h"

struct queue {
    struct recorder recorder;
    struct runs runs;
    struct schedules schedules;
};

/* Reads the store, and goes on with what an earlier transfer left. A store that cannot be used is
 * no failure. */
bool queue_open(struct queue *queue, struct context *ctx, struct job_table *table,
                struct config *config, struct error *error);
/* Once no thread of transfer's runs, and after schedules_stop. */
void queue_close(struct queue *queue);

/* Takes any job that has ended. */
void queue_job_ended(struct queue *queue, struct job *job);
/* Adds the runs that wait to the table's view. */
void queue_add_waiting(struct queue *queue, struct msg_jobs *view, struct arena *arena);

void queue_submit(struct queue *queue, const struct msg_job_request *given, struct call *call);
void queue_list_schedules(struct queue *queue, struct call *call);
/* For a job that has ended: `report`, and `resume`, which stores it again. */
void queue_report_ended(struct queue *queue, struct call *call);
void queue_repeat(struct queue *queue, struct call *call);
