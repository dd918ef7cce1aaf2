#include "services/transfer/job/job_events.h"

#include <stdlib.h>

#include "lib/base/memory.h"
#include "lib/os/thread.h"

#define NOTES_A_BATCH 512
#define NOTES_MAX 4096
#define WAIT_MS 100

struct note_batch {
    TAILQ_ENTRY(note_batch) link;
    struct arena arena;
    struct msg_job_note items[NOTES_A_BATCH];
    size_t count;
    uint64_t serial; /* of the first answer that carried it, or 0; it then takes no more */
};

static void free_notes(struct note_batch *notes)
{
    arena_free(&notes->arena);
    free(notes);
}

void job_events_init(struct job *job)
{
    TAILQ_INIT(&job->events.notes);
    job->events.serial = (uint64_t)job->started; /* above any of an earlier transfer */
    thread_cond_init(&job->events.polled);
}

void job_events_free(struct job *job)
{
    for (struct note_batch *notes = TAILQ_FIRST(&job->events.notes), *next; notes; notes = next) {
        next = TAILQ_NEXT(notes, link);
        free_notes(notes);
    }
}

void job_events_answer(struct job *job)
{
    if (!job->events.waiter)
        return;
    struct msg_job_news events = {.serial = ++job->events.serial};
    job_describe(job, &events.job, call_arena(job->events.waiter));
    struct note_batch *notes = TAILQ_FIRST(&job->events.notes);
    if (notes) {
        notes->serial = notes->serial ? notes->serial : events.serial;
        events.notes.items = notes->items;
        events.notes.count = notes->count;
    }
    events.job.ended = events.job.ended && job->events.note_count == events.notes.count;
    if (job->ended && job->error.fault == FAULT_DOWN)
        call_fail(job->events.waiter, &job->error);
    else
        call_reply(job->events.waiter, &events);
    job->events.waiter = NULL;
}

/* The job whose listener or command hears this one's notes. */
static struct job *audience_of(struct job *job)
{
    while (job->parent && !job->listener && !job->accepted)
        job = job->parent;
    return job;
}

void job_events_tell(struct job *job, const struct msg_job_note *note)
{
    if (job_note_kind(note->kind) == NOTE_ERROR && log_allow(&job->logged))
        log_warn("%s: %s", note->path, note->reason);
    job = audience_of(job);
    if (job->listener) {
        job->listener(job->listener_context, note);
        return;
    }
    pthread_mutex_lock(&job->lock);
    job_notes_add(&job->kept, note);
    if (job->accepted || job->detached) {
        pthread_mutex_unlock(&job->lock);
        return;
    }
    struct note_batch *notes = TAILQ_LAST(&job->events.notes, note_batches);
    if (!notes || notes->serial || notes->count == NOTES_A_BATCH) {
        notes = memory_zeroed(sizeof *notes);
        TAILQ_INSERT_TAIL(&job->events.notes, notes, link);
    }
    schema_copy(schema_job_note(), &notes->items[notes->count++], note, &notes->arena);
    job->events.note_count++;
    job_events_answer(job);
    pthread_mutex_unlock(&job->lock);
}

bool job_events_is_backed_up(struct job *job)
{
    while (job->parent)
        job = job->parent;
    pthread_mutex_lock(&job->lock);
    bool backed_up = job->events.note_count >= NOTES_MAX;
    pthread_mutex_unlock(&job->lock);
    return backed_up;
}

static void on_wait_over(void *context)
{
    struct job *job = context;
    pthread_mutex_lock(&job->lock);
    job_events_answer(job);
    pthread_mutex_unlock(&job->lock);
}

void job_events_wait(struct job *job, struct call *call, uint64_t seen)
{
    pthread_mutex_lock(&job->lock);
    job_events_answer(job);
    struct note_batch *notes = TAILQ_FIRST(&job->events.notes);
    if (notes && notes->serial && notes->serial <= seen) {
        TAILQ_REMOVE(&job->events.notes, notes, link);
        job->events.note_count -= notes->count;
        free_notes(notes);
    }
    job->events.waiter = call;
    job->events.seen = seen;
    pthread_cond_broadcast(&job->events.polled);
    if (job->ended || job->events.note_count)
        job_events_answer(job);
    pthread_mutex_unlock(&job->lock);
    loop_after(job->ctx->loop, WAIT_MS, on_wait_over, job);
}

void job_events_forget_wait(struct job *job)
{
    loop_cancel(job->ctx->loop, on_wait_over, job);
    on_wait_over(job);
}

/* A call may have been on its way already, but not one that has seen a later answer. */
bool job_events_confirm_command(struct job *job)
{
    pthread_mutex_lock(&job->lock);
    for (uint64_t before = job->events.serial; job->events.seen <= before && !job->stopped;) {
        job_events_answer(job);
        pthread_cond_wait(&job->events.polled, &job->lock);
    }
    pthread_mutex_unlock(&job->lock);
    return !job->stopped;
}
