#include "services/transfer/job.h"

#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/clock.h"
#include "lib/memory.h"
#include "lib/os/process.h"
#include "lib/text.h"
#include "lib/thread.h"
#include "services/transfer/session.h"

#define NOTES_A_BATCH 512
#define NOTES_MAX 4096
#define WAIT_MS 100
#define RETRY_MAX_S ((uint64_t)30 * 86400)

struct job_notes {
    TAILQ_ENTRY(job_notes) link;
    struct arena arena;
    struct msg_job_note items[NOTES_A_BATCH];
    size_t count;
};

enum action job_action(const char *name)
{
    static const char *const names[] = {"send", "get", "ls", "bench", "put"};
    enum action action = ACTION_SEND;
    while (action < ACTION_UNKNOWN && strcmp(name, names[action]) != 0)
        action++;
    return action;
}

struct job *job_new(struct site *site, struct config *config, const struct msg_job_request *request,
                    struct error *error)
{
    int bell = process_bell_open();
    if (bell < 0) {
        error_system(error, "cannot start a job");
        return NULL;
    }
    struct job *job = memory_zeroed(sizeof *job);
    job->holders = 1;
    job->site = site;
    job->config = config_hold(config);
    schema_copy(schema_job_request(), &job->request, request, &job->arena);
    job->action = job_action(job->request.action);
    job->tls_sha256 = "";
    job->pipe = -1;
    job->bell = bell;
    pthread_mutex_init(&job->lock, NULL);
    thread_cond_init(&job->polled);
    job->started = clock_ns();
    job->state = "connecting";
    TAILQ_INIT(&job->notes);
    return job;
}

struct job *job_hold(struct job *job)
{
    job->holders++;
    return job;
}

static void free_notes(struct job_notes *notes)
{
    arena_free(&notes->arena);
    free(notes);
}

void job_release(struct job *job)
{
    if (--job->holders)
        return;
    for (struct job_notes *notes = TAILQ_FIRST(&job->notes), *next; notes; notes = next) {
        next = TAILQ_NEXT(notes, link);
        free_notes(notes);
    }
    if (job->session)
        session_free(job->session);
    for (size_t i = 0; i < job->wire_count; i++)
        free(job->wires[i]);
    close(job->bell);
    config_release(job->config);
    arena_free(&job->arena);
    free(job);
}

void *job_alloc(struct job *job, size_t size)
{
    pthread_mutex_lock(&job->lock);
    void *memory = arena_alloc(&job->arena, size);
    pthread_mutex_unlock(&job->lock);
    return memory;
}

void job_ring(struct job *job)
{
    process_bell_ring(job->bell);
}

void job_sleep(struct job *job, int ms)
{
    if (poll(&(struct pollfd){.fd = job->bell, .events = POLLIN}, 1, ms) > 0)
        process_bell_clear(job->bell);
}

int64_t job_retry_ms(const struct job *job)
{
    return (int64_t)(job->request.retry < RETRY_MAX_S ? job->request.retry : RETRY_MAX_S) * 1000;
}

static void stop(struct job *job, enum fault fault, const char *reason, bool cancelled)
{
    pthread_mutex_lock(&job->lock);
    if (!job->stopped && !job->ended) {
        error_set(&job->error, fault, "%s", reason);
        job->cancelled = cancelled;
        job->stopped = true;
    }
    pthread_cond_broadcast(&job->polled);
    pthread_mutex_unlock(&job->lock);
    job_ring(job);
}

void job_stop(struct job *job, enum fault fault, const char *reason)
{
    stop(job, fault, reason, false);
}

void job_cancel(struct job *job, const char *reason)
{
    stop(job, FAULT_FAILED, reason, true);
}

bool job_is_stopped(struct job *job, struct error *error)
{
    if (!job->stopped)
        return false;
    pthread_mutex_lock(&job->lock);
    *error = job->error;
    pthread_mutex_unlock(&job->lock);
    return true;
}

static void describe(struct job *job, struct msg_job *out, struct arena *arena)
{
    const struct msg_job_request *request = &job->request;
    const struct msg_tally *tally = &job->tally;
    bool fetches = job->action == ACTION_GET || job->action == ACTION_LS;
    const char *what = request->pipe && *request->name ? request->name : request->remote;
    if (job->action == ACTION_SEND && request->local.count)
        what = request->local.items[0];
    else if (!*what && job->action == ACTION_SEND)
        what = "inbox";
    *out = (struct msg_job){
        .id = arena_text(arena, request->id),
        .action = arena_text(arena, request->action),
        .direction = fetches == job->accepted ? "out" : "in",
        .peer = arena_text(arena, request->peer),
        .what = arena_text(arena, what),
        .state = job->state,
        .ended = job->ended != 0,
        .fault = !job->ended        ? FAULT_NONE
                 : job->error.fault ? job->error.fault
                                    : tally->failed != 0,
        .reason = arena_text(arena, job->error.text),
        .counted = tally->counted,
        .files = tally->files,
        .bytes = tally->bytes,
        .files_done = tally->files_done,
        .bytes_done = tally->bytes_done,
        .skipped = tally->skipped,
        .failed = tally->failed,
        .seconds = (double)((job->ended ? job->ended : clock_ns()) - job->started) / 1e9,
        .routes.items = arena_alloc(arena, job->wire_count * sizeof *out->routes.items)};
    for (size_t i = 0; i < job->wire_count; i++) {
        struct meter *meter = &job->wires[i]->meter;
        struct msg_job_wire *wire = &out->routes.items[out->routes.count];
        schema_copy(schema_job_wire(), wire, &job->wires[i]->facts, arena);
        wire->streams = meter->most_streams;
        wire->active = meter->streams != 0;
        wire->bytes = meter->sent + meter->received;
        wire->limited_by = meter_verdict(meter);
        out->wire_bytes += wire->bytes;
        out->routes.count += wire->streams != 0;
    }
}

void job_describe(struct job *job, struct msg_job *out, struct arena *arena)
{
    pthread_mutex_lock(&job->lock);
    describe(job, out, arena);
    pthread_mutex_unlock(&job->lock);
}

/* With the lock held. */
static void answer_waiter(struct job *job)
{
    if (!job->waiter)
        return;
    struct msg_job_news news = {0};
    describe(job, &news.job, call_arena(job->waiter));
    struct job_notes *notes = TAILQ_FIRST(&job->notes);
    if (notes) {
        TAILQ_REMOVE(&job->notes, notes, link);
        job->note_count -= notes->count;
        news.notes.items = notes->items;
        news.notes.count = notes->count;
    }
    news.job.ended = news.job.ended && !job->note_count;
    if (job->ended && job->error.fault == FAULT_DOWN)
        call_fail(job->waiter, &job->error);
    else
        call_reply(job->waiter, &news);
    job->waiter = NULL;
    if (notes)
        free_notes(notes);
}

void job_end(struct job *job, const struct error *error)
{
    pthread_mutex_lock(&job->lock);
    job->error = error ? *error : (struct error){0};
    job->ended = clock_ns();
    bool well = !error && !job->tally.failed;
    job->state = well ? "done" : error && job->cancelled ? "cancelled" : "failed";
    log_write(well ? LOG_LEVEL_INFO : LOG_LEVEL_WARN,
              "%s: %" PRIu64 " files, %s, %" PRIu64 " skipped, %" PRIu64 " failed%s%s", job->state,
              job->tally.files_done, text_bytes(job->tally.bytes_done).text, job->tally.skipped,
              job->tally.failed, error ? ": " : "", job->error.text);
    answer_waiter(job);
    pthread_mutex_unlock(&job->lock);
}

bool job_has_ended(struct job *job, struct error *error)
{
    pthread_mutex_lock(&job->lock);
    bool ended = job->ended != 0;
    if (ended && error)
        *error = job->error;
    pthread_mutex_unlock(&job->lock);
    return ended;
}

void job_set_waiting(struct job *job, const char *reason)
{
    pthread_mutex_lock(&job->lock);
    job->state = reason ? "waiting" : "running";
    if (!job->stopped)
        text_copy(job->error.text, sizeof job->error.text, reason ? reason : "");
    pthread_mutex_unlock(&job->lock);
}

bool job_is_waiting(struct job *job)
{
    pthread_mutex_lock(&job->lock);
    bool waiting = strcmp(job->state, "waiting") == 0 && !job->stopped;
    pthread_mutex_unlock(&job->lock);
    return waiting;
}

void job_set_tally(struct job *job, const struct msg_tally *tally)
{
    pthread_mutex_lock(&job->lock);
    job->tally = *tally;
    pthread_mutex_unlock(&job->lock);
}

static bool is_same_wire(const struct msg_job_wire *a, const struct msg_job_wire *b)
{
    return strcmp(a->interface, b->interface) == 0 && strcmp(a->kind, b->kind) == 0 &&
           strcmp(a->link, b->link) == 0 && a->tls == b->tls;
}

int job_wire(struct job *job, const struct msg_job_wire *facts, struct meter **meter)
{
    pthread_mutex_lock(&job->lock);
    size_t number = 0;
    while (number < job->wire_count && !is_same_wire(&job->wires[number]->facts, facts))
        number++;
    if (number == job->wire_count && number < LIMIT_JOB_WIRES) {
        struct job_wire *wire = job->wires[job->wire_count++] = memory_zeroed(sizeof *wire);
        schema_copy(schema_job_wire(), &wire->facts, facts, &job->arena);
        pthread_mutex_init(&wire->meter.lock, NULL);
    }
    *meter = number < LIMIT_JOB_WIRES ? &job->wires[number]->meter : NULL;
    pthread_mutex_unlock(&job->lock);
    return *meter ? (int)number : -1;
}

void job_tell(struct job *job, const struct msg_job_note *note)
{
    if (strcmp(note->kind, "error") == 0 && log_allow(&job->logged))
        log_warn("%s: %s", note->path, note->reason);
    if (job->accepted)
        return;
    pthread_mutex_lock(&job->lock);
    struct job_notes *notes = TAILQ_LAST(&job->notes, job_note_queue);
    if (!notes || notes->count == NOTES_A_BATCH) {
        notes = memory_zeroed(sizeof *notes);
        TAILQ_INSERT_TAIL(&job->notes, notes, link);
    }
    schema_copy(schema_job_note(), &notes->items[notes->count++], note, &notes->arena);
    job->note_count++;
    answer_waiter(job);
    pthread_mutex_unlock(&job->lock);
}

bool job_is_backed_up(struct job *job)
{
    pthread_mutex_lock(&job->lock);
    bool backed_up = job->note_count >= NOTES_MAX;
    pthread_mutex_unlock(&job->lock);
    return backed_up;
}

static void on_wait_over(void *context)
{
    struct job *job = context;
    pthread_mutex_lock(&job->lock);
    answer_waiter(job);
    pthread_mutex_unlock(&job->lock);
}

void job_wait(struct job *job, struct call *call)
{
    pthread_mutex_lock(&job->lock);
    answer_waiter(job);
    job->waiter = call;
    job->polls++;
    pthread_cond_broadcast(&job->polled);
    if (job->ended || job->note_count)
        answer_waiter(job);
    pthread_mutex_unlock(&job->lock);
    loop_after(job->site->loop, WAIT_MS, on_wait_over, job);
}

void job_forget_wait(struct job *job)
{
    loop_cancel(job->site->loop, on_wait_over, job);
    on_wait_over(job);
}

/* The first call may have been on its way already; the second was made since. */
bool job_confirm_command(struct job *job)
{
    pthread_mutex_lock(&job->lock);
    for (uint64_t until = job->polls + 2; job->polls < until && !job->stopped;) {
        answer_waiter(job);
        pthread_cond_wait(&job->polled, &job->lock);
    }
    pthread_mutex_unlock(&job->lock);
    return !job->stopped;
}
