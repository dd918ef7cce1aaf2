/* Passes a job's notes and progress to its command. Safe from any thread, except where it says. */
#pragma once

#include "services/transfer/job/job.h"

/* Logs an error, and keeps any note for the command if this end has one. */
void job_events_tell(struct job *job, const struct msg_job_note *note);
/* The command is behind with the notes: make no more for now. */
bool job_events_is_backed_up(struct job *job);
/* Blocks until the command has asked for news afresh, which shows that it still wants the job. */
bool job_events_confirm_command(struct job *job);

/* On the loop's thread: keeps a `wait` call until there is news, or for a moment. */
void job_events_wait(struct job *job, struct call *call, uint64_t seen);
/* On the loop's thread, before the job is forgotten. */
void job_events_forget_wait(struct job *job);
