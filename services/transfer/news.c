#include "services/transfer/news.h"

#include <stdlib.h>
#include <string.h>

#include "lib/memory.h"
#include "lib/thread.h"
#include "services/transfer/job.h"

#define NOTES_A_BATCH 512
#define NOTES_MAX 4096
#define WAIT_MS 100

struct note_batch {
    TAILQ_ENTRY(note_batch) link;
    struct arena arena;
    struct msg_job_note items[NOTES_A_BATCH];
    size_t count;
};

void news_init(struct news *news)
{
    TAILQ_INIT(&news->notes);
    thread_cond_init(&news->polled);
}

static void free_notes(struct note_batch *notes)
{
    arena_free(&notes->arena);
    free(notes);
}

void news_free(struct news *news)
{
    for (struct note_batch *notes = TAILQ_FIRST(&news->notes), *next; notes; notes = next) {
        next = TAILQ_NEXT(notes, link);
        free_notes(notes);
    }
}

void news_answer(struct job *job)
{
    if (!job->news.waiter)
        return;
    struct msg_job_news news = {0};
    job_describe(job, &news.job, call_arena(job->news.waiter));
    struct note_batch *notes = TAILQ_FIRST(&job->news.notes);
    if (notes) {
        TAILQ_REMOVE(&job->news.notes, notes, link);
        job->news.note_count -= notes->count;
        news.notes.items = notes->items;
        news.notes.count = notes->count;
    }
    news.job.ended = news.job.ended && !job->news.note_count;
    if (job->ended && job->error.fault == FAULT_DOWN)
        call_fail(job->news.waiter, &job->error);
    else
        call_reply(job->news.waiter, &news);
    job->news.waiter = NULL;
    if (notes)
        free_notes(notes);
}

void news_tell(struct job *job, const struct msg_job_note *note)
{
    if (strcmp(note->kind, "error") == 0 && log_allow(&job->logged))
        log_warn("%s: %s", note->path, note->reason);
    if (job->accepted)
        return;
    pthread_mutex_lock(&job->lock);
    struct note_batch *notes = TAILQ_LAST(&job->news.notes, note_batches);
    if (!notes || notes->count == NOTES_A_BATCH) {
        notes = memory_zeroed(sizeof *notes);
        TAILQ_INSERT_TAIL(&job->news.notes, notes, link);
    }
    schema_copy(schema_job_note(), &notes->items[notes->count++], note, &notes->arena);
    job->news.note_count++;
    news_answer(job);
    pthread_mutex_unlock(&job->lock);
}

bool news_is_backed_up(struct job *job)
{
    pthread_mutex_lock(&job->lock);
    bool backed_up = job->news.note_count >= NOTES_MAX;
    pthread_mutex_unlock(&job->lock);
    return backed_up;
}

static void on_wait_over(void *context)
{
    struct job *job = context;
    pthread_mutex_lock(&job->lock);
    news_answer(job);
    pthread_mutex_unlock(&job->lock);
}

void news_wait(struct job *job, struct call *call)
{
    pthread_mutex_lock(&job->lock);
    news_answer(job);
    job->news.waiter = call;
    job->news.polls++;
    pthread_cond_broadcast(&job->news.polled);
    if (job->ended || job->news.note_count)
        news_answer(job);
    pthread_mutex_unlock(&job->lock);
    loop_after(job->site->loop, WAIT_MS, on_wait_over, job);
}

void news_forget_wait(struct job *job)
{
    loop_cancel(job->site->loop, on_wait_over, job);
    on_wait_over(job);
}

/* The first call may have been on its way already; the second was made since. */
bool news_confirm_command(struct job *job)
{
    pthread_mutex_lock(&job->lock);
    for (uint64_t until = job->news.polls + 2; job->news.polls < until && !job->stopped;) {
        news_answer(job);
        pthread_cond_wait(&job->news.polled, &job->lock);
    }
    pthread_mutex_unlock(&job->lock);
    return !job->stopped;
}
