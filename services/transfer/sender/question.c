#include "services/transfer/sender/question.h"

#include <string.h>

#include "lib/base/memory.h"
#include "lib/os/thread.h"
#include "proto/change.h"

void question_init(struct question *question, pthread_mutex_t *lock, struct scheduler *scheduler,
                   struct walk *walk)
{
    *question = (struct question){.lock = lock, .scheduler = scheduler, .walk = walk};
    thread_cond_init(&question->changed);
}

void question_free(struct question *question)
{
    arena_free(&question->arena);
}

/* `item` may be NULL, only to wake whoever must hear of a change. */
static bool deliver(struct question *question, struct item *item)
{
    struct items items = TAILQ_HEAD_INITIALIZER(items);
    if (item)
        TAILQ_INSERT_TAIL(&items, item, link);
    return question->walk->deliver(question->walk->context, &items);
}

bool question_tell(struct question *question, const struct msg_job_note *note)
{
    struct item *item = item_new_note(note);
    size_t from_size = note->from ? strlen(note->from) + 1 : 0;
    if (from_size) {
        item->note = memory_resize(item->note, 1, sizeof *note + from_size);
        item->note->from = memcpy(item->note + 1, note->from, from_size);
        item->cost += from_size;
    }
    return deliver(question, item);
}

static bool tell_findings(struct question *question)
{
    const struct msg_frame_findings *findings = &question->findings;
    for (size_t i = 0; i < findings->notes.count; i++) {
        struct msg_job_note note = findings->notes.items[i];
        enum note_kind kind = job_note_kind(note.kind);
        if (kind != NOTE_ERROR && kind != NOTE_WARNING && kind != NOTE_PLAN && kind != NOTE_CHANGE)
            continue;
        note.kind = job_note_kind_name(kind);
        note.type = job_note_type_name(job_note_type(note.type));
        note.action = change_known_action(note.action);
        if (!question_tell(question, &note))
            return false;
    }
    return true;
}

const struct msg_frame_findings *question_ask(struct question *question,
                                              const struct msg_frame_survey *request)
{
    pthread_mutex_lock(question->lock);
    uint64_t serial = question->request.serial + 1;
    question->request = *request;
    question->request.serial = serial;
    question->answered = false;
    pthread_mutex_unlock(question->lock);
    struct item *item = item_new(ENTRY_FILE, "", "", NULL);
    item->step = STEP_SURVEY;
    deliver(question, item);
    pthread_mutex_lock(question->lock);
    while (!question->answered && !question->closed)
        pthread_cond_wait(&question->changed, question->lock);
    pthread_mutex_unlock(question->lock);
    return !question->closed && tell_findings(question) ? &question->findings : NULL;
}

void question_count_skipped(struct question *question, uint64_t files, uint64_t bytes)
{
    struct msg_tally *tally = &question->scheduler->tally;
    pthread_mutex_lock(question->lock);
    tally->files += files;
    tally->files_done += files;
    tally->skipped += files;
    tally->bytes += bytes;
    tally->bytes_done += bytes;
    tally->skipped_bytes += bytes;
    pthread_mutex_unlock(question->lock);
}

bool question_await_items(struct question *question, uint64_t *failed)
{
    struct scheduler *scheduler = question->scheduler;
    pthread_mutex_lock(question->lock);
    scheduler->held = scheduler->tally.counted = true;
    while (scheduler->count && !question->closed)
        pthread_cond_wait(&question->changed, question->lock);
    *failed = scheduler->tally.failed;
    pthread_mutex_unlock(question->lock);
    return !question->closed;
}

void question_fail(struct question *question, const struct error *error)
{
    pthread_mutex_lock(question->lock);
    if (!question->scheduler->fatal.fault)
        question->scheduler->fatal = *error;
    pthread_mutex_unlock(question->lock);
    deliver(question, NULL);
}

static void add_capped(uint64_t *figure, uint64_t more)
{
    *figure = more < LIMIT_NUMBER - *figure ? *figure + more : LIMIT_NUMBER;
}

void question_answer(struct question *question, const struct msg_frame_findings *findings)
{
    arena_reset(&question->arena);
    schema_copy(schema_frame_findings(), &question->findings, findings, &question->arena);
    add_capped(&question->scheduler->tally.removed, findings->removed);
    add_capped(&question->scheduler->tally.moved, findings->moved);
    question->answered = true;
    pthread_cond_signal(&question->changed);
}

void question_note_progress(struct question *question)
{
    if (!question->scheduler->count)
        pthread_cond_signal(&question->changed);
}

void question_close(struct question *question)
{
    question->closed = true;
    pthread_cond_signal(&question->changed);
}
