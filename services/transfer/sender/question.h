/* How the producer's thread puts a survey's request to the receiver, and waits for the findings.
 * The request goes through the scheduler like any other, so it outlives a stream. */
#pragma once

#include <pthread.h>

#include "services/transfer/sender/scheduler.h"
#include "services/transfer/sender/walk.h"

struct question {
    pthread_mutex_t *lock; /* the sender's; it guards the scheduler and the rest of this */
    struct scheduler *scheduler;
    struct walk *walk; /* which delivers items */
    pthread_cond_t changed;
    atomic_bool closed;
    bool answered;
    struct msg_frame_survey request; /* a stream may read it while it has the STEP_SURVEY */
    struct msg_frame_findings findings;
    struct arena arena;
};

void question_init(struct question *question, pthread_mutex_t *lock, struct scheduler *scheduler,
                   struct walk *walk);
void question_free(struct question *question);

/* For the producer. Each that waits returns NULL or false once the sender is stopping. */

/* The findings are valid until the next call. Their figures are counted, and their notes told. */
const struct msg_frame_findings *question_ask(struct question *question,
                                              const struct msg_frame_survey *request);
bool question_tell(struct question *question, const struct msg_job_note *note);
/* Counts files that are at the destination already. */
void question_count_skipped(struct question *question, uint64_t files, uint64_t bytes);
/* After the walk: waits until every item is settled, and keeps the job from finishing until the
 * scheduler is sealed. Gives the number of failures. */
bool question_await_items(struct question *question, uint64_t *failed);
/* Ends the job. */
void question_fail(struct question *question, const struct error *error);

/* With the lock held. */
void question_answer(struct question *question, const struct msg_frame_findings *findings);
void question_note_progress(struct question *question);
void question_close(struct question *question);
