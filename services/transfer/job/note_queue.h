/* The notes that a job's command has not yet had. They leave in batches, and a batch is kept until
 * the command has seen an answer that carried it. The caller locks. */
#pragma once

#include <sys/queue.h>

#include "proto/messages.h"

struct note_queue {
    TAILQ_HEAD(note_batches, note_batch) batches;
    size_t count;
};

void note_queue_init(struct note_queue *queue);
void note_queue_free(struct note_queue *queue);
/* Copies the note. */
void note_queue_add(struct note_queue *queue, const struct msg_job_note *note);
/* Lends the oldest batch, if there is one, to an answer that has its serial. */
void note_queue_lend(struct note_queue *queue, struct msg_job_news *news);
/* The command has had the answer with that serial. */
void note_queue_acknowledge(struct note_queue *queue, uint64_t seen);
