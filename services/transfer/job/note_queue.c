#include "services/transfer/job/note_queue.h"

#include <stdlib.h>

#include "lib/base/memory.h"

#define NOTES_A_BATCH 512

struct note_batch {
    TAILQ_ENTRY(note_batch) link;
    struct arena arena;
    struct msg_job_note items[NOTES_A_BATCH];
    size_t count;
    uint64_t serial; /* of the first answer that carried it, or 0; it then takes no more */
};

static void free_batch(struct note_batch *batch)
{
    arena_free(&batch->arena);
    free(batch);
}

void note_queue_init(struct note_queue *queue)
{
    TAILQ_INIT(&queue->batches);
    queue->count = 0;
}

void note_queue_free(struct note_queue *queue)
{
    for (struct note_batch *batch = TAILQ_FIRST(&queue->batches), *next; batch; batch = next) {
        next = TAILQ_NEXT(batch, link);
        free_batch(batch);
    }
}

void note_queue_add(struct note_queue *queue, const struct msg_job_note *note)
{
    struct note_batch *batch = TAILQ_LAST(&queue->batches, note_batches);
    if (!batch || batch->serial || batch->count == NOTES_A_BATCH) {
        batch = memory_zeroed(sizeof *batch);
        TAILQ_INSERT_TAIL(&queue->batches, batch, link);
    }
    schema_copy(schema_job_note(), &batch->items[batch->count++], note, &batch->arena);
    queue->count++;
}

void note_queue_lend(struct note_queue *queue, struct msg_job_news *news)
{
    struct note_batch *batch = TAILQ_FIRST(&queue->batches);
    if (!batch)
        return;
    batch->serial = batch->serial ? batch->serial : news->serial;
    news->notes.items = batch->items;
    news->notes.count = batch->count;
}

void note_queue_acknowledge(struct note_queue *queue, uint64_t seen)
{
    struct note_batch *batch = TAILQ_FIRST(&queue->batches);
    if (batch && batch->serial && batch->serial <= seen) {
        TAILQ_REMOVE(&queue->batches, batch, link);
        queue->count -= batch->count;
        free_batch(batch);
    }
}
