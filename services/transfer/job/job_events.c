#include "services/transfer/job/job_events.h"

#define NOTES_MAX 4096
#define WAIT_MS 100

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
    note_queue_add(&job->events.notes, note);
    job_answer_command(job);
    pthread_mutex_unlock(&job->lock);
}

bool job_events_is_backed_up(struct job *job)
{
    while (job->parent)
        job = job->parent;
    pthread_mutex_lock(&job->lock);
    bool backed_up = job->events.notes.count >= NOTES_MAX;
    pthread_mutex_unlock(&job->lock);
    return backed_up;
}

static void on_wait_over(void *context)
{
    struct job *job = context;
    pthread_mutex_lock(&job->lock);
    job_answer_command(job);
    pthread_mutex_unlock(&job->lock);
}

void job_events_wait(struct job *job, struct call *call, uint64_t seen)
{
    pthread_mutex_lock(&job->lock);
    job_answer_command(job);
    note_queue_acknowledge(&job->events.notes, seen);
    job->events.waiter = call;
    job->events.seen = seen;
    pthread_cond_broadcast(&job->events.polled);
    if (job->ended || job->events.notes.count)
        job_answer_command(job);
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
        job_answer_command(job);
        pthread_cond_wait(&job->events.polled, &job->lock);
    }
    pthread_mutex_unlock(&job->lock);
    return !job->stopped;
}
