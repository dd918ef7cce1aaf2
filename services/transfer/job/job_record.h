/* What a command's job keeps in the run folder, so that the next transfer process goes on with its
 * totals. It need not outlast the machine, as the command does not. For the job's own thread. */
#pragma once

#include "services/transfer/job/job.h"

#define JOB_RECORD_VERSION 1
#define JOB_RECORD_KEPT_S ((time_t)7 * 86400)
#define JOB_RECORD_PAUSE_KEPT_S ((time_t)366 * 86400)

/* Adds the recorded time and wires to the job, and sets its `furthest` and `restarts`. A record
 * that is missing, damaged or of another version adds nothing. */
void job_record_load(struct job *job);
/* Before the job runs: adds the time and wires of the one whose place it takes. */
void job_record_carry(struct job *job, const struct msg_job *earlier);
/* A failure is ignored: it costs only figures. */
void job_record_save(struct job *job);
void job_record_remove(const struct job *job);
/* For the loop's thread. A pause is an empty file beside the record: the command may not yet have
 * heard of the last `pause` or `resume` when transfer dies. */
void job_record_set_paused(const struct job *job, bool paused);
bool job_record_is_paused(const struct job *job);
/* Whether a job whose id begins so has a record or a pause, so that its command may come back. */
bool job_record_exists(const struct home *home, const char *prefix);
/* Removes the records whose commands never came back. */
void job_record_sweep(const struct home *home);
