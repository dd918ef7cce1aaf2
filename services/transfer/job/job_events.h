/* What a job has to tell its command, which asks for it with one `wait` call after another. Safe
 * from any thread. */
#pragma once

#include <pthread.h>
#include <sys/queue.h>

#include "proto/messages.h"

struct job;

/* Guarded by the job's lock. */
struct job_events {
    TAILQ_HEAD(note_batches, note_batch) notes;
    size_t note_count;
    struct call *waiter;   /* the call that is not yet answered, or NULL */
    uint64_t serial, seen; /* of the last answer, and of the last that the command has had */
    pthread_cond_t polled; /* also signalled when the job is stopped */
};

void job_events_init(struct job_events *events);
void job_events_free(struct job_events *events);

/* Logs an error, and keeps any note for the command if this end has one. */
void job_events_tell(struct job *job, const struct msg_job_note *note);
/* The command is behind with the notes: make no more for now. */
bool job_events_is_backed_up(struct job *job);
/* With the job's lock held: answers the call that waits, if one does. */
void job_events_answer(struct job *job);
/* Blocks until the command has asked for news afresh, which shows that it still wants the job. */
bool job_events_confirm_command(struct job *job);

/* On the loop's thread: keeps a `wait` call until there is news, or for a moment. */
void job_events_wait(struct job *job, struct call *call, uint64_t seen);
/* On the loop's thread, before the job is forgotten. */
void job_events_forget_wait(struct job *job);
