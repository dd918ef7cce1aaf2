#include "services/transfer/queue/recorder.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "lib/base/memory.h"
#include "proto/codec.h"

/* While the disk stalls, the history gets gaps rather than all of the memory. */
#define WAITING_MAX 2048

struct task {
    struct recorder *recorder;
    bool (*work)(struct task *task);
    bool writes, ok;
    recorder_fn *done;
    void *context;
    struct arena arena;
    struct error error;

    const char *name;
    bool accepted;
    struct msg_job_report report;
    struct msg_schedule_record *record;
};

bool recorder_open(struct recorder *recorder, const struct home *home, struct loop *loop,
                   struct error *error)
{
    recorder->thread = workqueue_open(loop, "store", 1, error);
    if (!recorder->thread)
        return false;
    recorder->store = store_open(home);
    return true;
}

void recorder_close(struct recorder *recorder)
{
    workqueue_close(recorder->thread);
    store_close(recorder->store);
}

struct msg_job_report recorder_describe(struct job *job, struct arena *arena)
{
    struct msg_job_report report = {.request = job->request};
    pthread_mutex_lock(&job->lock);
    job_describe(job, &report.job, arena);
    report.repeatable = report.job.repeatable;
    report.notes.count = job->kept.count;
    report.notes.items = arena_alloc(arena, job->kept.count * sizeof *report.notes.items);
    for (size_t i = 0; i < job->kept.count; i++)
        schema_copy(schema_job_note(), &report.notes.items[i], &job->kept.items[i], arena);
    pthread_mutex_unlock(&job->lock);
    report.job.ended_at = report.job.ended ? time(NULL) : 0;
    return report;
}

size_t recorder_size(const struct msg_job_request *request)
{
    struct buffer bytes = {0};
    codec_encode(schema_job_request(), request, &bytes);
    size_t size = bytes.size;
    buffer_free(&bytes);
    return size;
}

void recorder_shorten(struct msg_job_report *report)
{
    const struct msg_job_request *whole = &report->request;
    if (recorder_size(whole) <= RECORDER_REQUEST_MAX)
        return;
    struct strings local = {whole->local.items, whole->local.count < 2 ? whole->local.count : 2};
    struct msg_job_request brief;
    schema_clear(schema_job_request(), &brief);
    brief.id = whole->id;
    brief.action = whole->action;
    brief.peer = whole->peer;
    brief.remote = whole->remote;
    brief.dry_run = whole->dry_run;
    brief.local = local;
    report->request = brief;
    report->repeatable = report->job.repeatable = false;
}

static void perform(void *context)
{
    struct task *task = context;
    task->ok = task->work(task);
}

static void finish(void *context)
{
    struct task *task = context;
    struct recorder *recorder = task->recorder;
    recorder->waiting--;
    if (task->writes && !task->ok && strcmp(recorder->problem.text, task->error.text) != 0)
        log_warn("%s", task->error.text);
    if (task->writes)
        recorder->problem = task->ok ? (struct error){0} : task->error;
    if (task->done)
        task->done(task->context, &task->report, task->ok ? NULL : &task->error);
    arena_free(&task->arena);
    free(task);
}

static struct task *new_task(struct recorder *recorder, bool (*work)(struct task *),
                             recorder_fn *done, void *context)
{
    struct task *task = memory_zeroed(sizeof *task);
    *task = (struct task){recorder, work, .done = done, .context = context};
    return task;
}

static void start(struct task *task)
{
    task->recorder->waiting++;
    workqueue_run(task->recorder->thread, perform, finish, task);
}

static bool put_job(struct task *task)
{
    return store_put_job(task->recorder->store, &task->report, task->accepted, task->done != NULL,
                         &task->error);
}

void recorder_put_job(struct recorder *recorder, const struct msg_job_report *report, bool accepted,
                      recorder_fn *done, void *context)
{
    if (!report->job.detached && recorder->waiting >= WAITING_MAX)
        return;
    struct task *task = new_task(recorder, put_job, done, context);
    struct msg_job_report kept = *report;
    if (kept.job.ended)
        recorder_shorten(&kept);
    schema_copy(schema_job_report(), &task->report, &kept, &task->arena);
    task->accepted = accepted;
    task->writes = true;
    start(task);
}

static bool put_schedule(struct task *task)
{
    return store_put_schedule(task->recorder->store, task->name, task->record, task->done != NULL,
                              &task->error);
}

void recorder_put_schedule(struct recorder *recorder, const char *name,
                           const struct msg_schedule_record *record, recorder_fn *done,
                           void *context)
{
    struct task *task = new_task(recorder, put_schedule, done, context);
    task->name = arena_text(&task->arena, name);
    if (record) {
        task->record = arena_alloc(&task->arena, sizeof *record);
        schema_copy(schema_schedule_record(), task->record, record, &task->arena);
    }
    task->writes = true;
    start(task);
}

static bool find(struct task *task)
{
    return store_find(task->recorder->store, task->name, &task->report, &task->arena, &task->error);
}

void recorder_find(struct recorder *recorder, const char *typed, recorder_fn *done, void *context)
{
    struct task *task = new_task(recorder, find, done, context);
    task->name = arena_text(&task->arena, typed);
    start(task);
}

static bool answer_history(struct task *task)
{
    struct call *call = task->context;
    struct msg_history history;
    if (store_history(task->recorder->store, call_request(call), &history, &task->arena,
                      &task->error))
        call_reply(call, &history);
    else
        call_fail(call, &task->error);
    return true;
}

void recorder_history(struct recorder *recorder, struct call *call)
{
    start(new_task(recorder, answer_history, NULL, call));
}
