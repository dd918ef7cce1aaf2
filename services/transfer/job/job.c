#include "services/transfer/job/job.h"

#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/memory.h"
#include "lib/base/text.h"
#include "lib/os/thread.h"
#include "lib/os/wakeup.h"

#define RETRY_MAX_S ((uint64_t)30 * 86400)

static void set_endpoints(struct job *job)
{
    const struct msg_job_request *request = &job->request;
    struct endpoint far = {ENDPOINT_PEER, request->peer, request->remote, {0}}, near = far;
    near.paths = request->local;
    near.kind = job->action == ACTION_LS      ? ENDPOINT_LISTING
                : job->action == ACTION_BENCH ? ENDPOINT_BENCH
                : job->accepted               ? ENDPOINT_SHARE
                : request->pipe               ? ENDPOINT_PIPE
                                              : ENDPOINT_FILES;
    bool fetches = job->action == ACTION_GET || job->action == ACTION_LS;
    job->source = fetches == job->accepted ? near : far;
    job->destination = fetches == job->accepted ? far : near;
}

struct job *job_new(struct context *ctx, struct config *config,
                    const struct msg_job_request *request, struct error *error)
{
    int wakeup = wakeup_open();
    if (wakeup < 0) {
        error_system(error, "cannot start a job");
        return NULL;
    }
    struct job *job = memory_zeroed(sizeof *job);
    job->holders = 1;
    job->ctx = ctx;
    job->config = config_hold(config);
    schema_copy(schema_job_request(), &job->request, request, &job->arena);
    job->action = job_action(job->request.action);
    /* A file that is there already must be read, too. */
    job->request.checksum = request->checksum || request->options.verify;
    if (!*job->request.peer)
        job->request.options.compress = "no";
    job->tls_sha256 = job->name = "";
    job->limit = request->limit;
    job->pipe = -1;
    job->wakeup = wakeup;
    pthread_mutex_init(&job->lock, NULL);
    job->started = clock_ns();
    job->folder = "";
    set_endpoints(job);
    note_queue_init(&job->events.notes);
    job->events.serial = (uint64_t)job->started; /* above any of an earlier transfer */
    thread_cond_init(&job->events.polled);
    return job;
}

struct job *job_new_part(struct job *parent, const struct msg_job_request *request,
                         struct error *error)
{
    struct job *part = job_new(parent->ctx, parent->config, request, error);
    if (part) {
        part->parent = job_hold(parent);
        part->table = parent->table;
        part->request.id = parent->request.id;
    }
    return part;
}

struct job *job_new_local_receiver(struct job *parent, struct error *error)
{
    struct msg_job_request request = parent->request;
    request.peer = parent->config->name;
    request.local = (struct strings){&request.remote, 1};
    struct job *part = job_new_part(parent, &request, error);
    if (part) {
        job_accept(part, "");
        part->destination.kind = ENDPOINT_FILES;
    }
    return part;
}

void job_accept(struct job *job, const char *tls_sha256)
{
    job->accepted = true;
    job->tls_sha256 = arena_text(&job->arena, tls_sha256);
    set_endpoints(job);
}

struct job *job_hold(struct job *job)
{
    job->holders++;
    return job;
}

static void free_job(struct job *job)
{
    note_queue_free(&job->events.notes);
    if (job->session)
        job->free_session(job->session);
    for (size_t i = 0; i < job->wire_count; i++)
        free(job->wires[i]);
    job_notes_free(&job->kept);
    wakeup_close(job->wakeup);
    config_release(job->config);
    arena_free(&job->arena);
    free(job);
}

void job_release(struct job *job)
{
    while (job && !--job->holders) {
        struct job *parent = job->parent;
        free_job(job);
        job = parent;
    }
}

void *job_alloc(struct job *job, size_t size)
{
    pthread_mutex_lock(&job->lock);
    void *memory = arena_alloc(&job->arena, size);
    pthread_mutex_unlock(&job->lock);
    return memory;
}

void job_wake(struct job *job)
{
    wakeup_signal(job->wakeup);
}

void job_sleep(struct job *job, int ms)
{
    if (poll(&(struct pollfd){.fd = job->wakeup, .events = POLLIN}, 1, ms) > 0)
        wakeup_clear(job->wakeup);
}

int64_t job_retry_ms(const struct job *job)
{
    return (int64_t)(job->request.retry < RETRY_MAX_S ? job->request.retry : RETRY_MAX_S) * 1000;
}

void job_fail(struct job *job, const struct error *error)
{
    pthread_mutex_lock(&job->lock);
    if (!job->stopped && !job->ended) {
        job->error = *error;
        job->stopped = true;
    }
    pthread_cond_broadcast(&job->events.polled);
    pthread_mutex_unlock(&job->lock);
    job_wake(job);
}

void job_stop(struct job *job, enum fault fault, const char *reason)
{
    struct error error;
    error_set(&error, fault, "%s", reason);
    job_fail(job, &error);
}

void job_cancel(struct job *job, const char *reason)
{
    struct error error;
    error_fail(&error, CAUSE_CANCELLED, "%s", reason);
    job_fail(job, &error);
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

void job_describe(struct job *job, struct msg_job *out, struct arena *arena)
{
    const struct msg_job_request *request = &job->request;
    const struct msg_tally *tally = &job->tally;
    const char *what = request->pipe && *request->name ? request->name : request->remote;
    if (job->source.kind == ENDPOINT_FILES && job->source.paths.count)
        what = job->source.paths.items[0];
    else if (request->sources.count)
        what = request->sources.items[0];
    else if (!*what && job->action == ACTION_SEND)
        what = "inbox";
    bool blocked = job->state == JOB_RUNNING && *job->blocked;
    bool paused = job->paused && (!job->ended || job->state == JOB_CANCELLED);
    *out = (struct msg_job){
        .id = arena_text(arena, request->id),
        .action = arena_text(arena, request->action),
        .direction = job->destination.kind == ENDPOINT_PEER ? "out" : "in",
        .peer = arena_text(arena, request->peer),
        .what = arena_text(arena, what),
        .state = job_state_name(paused    ? JOB_PAUSED
                                : blocked ? JOB_WAITING
                                          : job->state),
        .ended = job->ended && !paused,
        .name = arena_text(arena, job->name),
        .detached = job->detached,
        .source_count = request->sources.count ? request->sources.count : request->local.count,
        .dry_run = request->dry_run,
        .repeatable = !job->accepted && !request->pipe && !request->dry_run &&
                      job->action != ACTION_LS && job->action != ACTION_BENCH,
        .fault = !job->ended        ? FAULT_NONE
                 : job->error.fault ? job->error.fault
                                    : tally->failed != 0,
        .reason = arena_text(arena, blocked ? job->blocked : job->error.text),
        .cause = job->error.cause,
        .destination = arena_text(arena, job->folder),
        .verdict = arena_text(arena, job->verdict ? job->verdict : ""),
        .copies = job->copies,
        .counted = tally->counted,
        .files = tally->files,
        .bytes = tally->bytes,
        .files_done = tally->files_done,
        .bytes_done = tally->bytes_done,
        .skipped = tally->skipped,
        .skipped_bytes = tally->skipped_bytes,
        .saved_by_deltas = tally->saved_by_deltas,
        .failed = tally->failed,
        .removed = tally->removed,
        .moved = tally->moved,
        .seconds = (double)((job->ended ? job->ended : clock_ns()) - job->started) / 1e9,
        .routes.items = arena_alloc(arena, job->wire_count * sizeof *out->routes.items)};
    for (size_t i = 0; i < job->wire_count; i++) {
        struct link_stats *stats = &job->wires[i]->stats;
        struct msg_job_wire *wire = &out->routes.items[out->routes.count];
        schema_copy(schema_job_wire(), wire, &job->wires[i]->facts, arena);
        wire->streams = stats->most_streams > wire->streams ? stats->most_streams : wire->streams;
        wire->active = stats->streams != 0;
        wire->bytes = job->wires[i]->earlier + stats->sent + stats->received;
        wire->limited_by = job_bottleneck_name(link_stats_verdict(stats));
        out->wire_bytes += wire->bytes;
        out->saved_by_compression += link_stats_saved(stats);
        out->routes.count += wire->streams != 0;
    }
}

void job_answer_command(struct job *job)
{
    if (!job->events.waiter)
        return;
    struct msg_job_news news = {.serial = ++job->events.serial};
    job_describe(job, &news.job, call_arena(job->events.waiter));
    note_queue_lend(&job->events.notes, &news);
    news.job.ended = news.job.ended && job->events.notes.count == news.notes.count;
    if (job->ended && job->error.fault == FAULT_DOWN)
        call_fail(job->events.waiter, &job->error);
    else
        call_reply(job->events.waiter, &news);
    job->events.waiter = NULL;
}

void job_end(struct job *job, const struct error *error)
{
    pthread_mutex_lock(&job->lock);
    job->error = error ? *error : (struct error){0};
    job->ended = clock_ns();
    bool well = !error && !job->tally.failed;
    job->state = well ? JOB_DONE : job->error.cause == CAUSE_CANCELLED ? JOB_CANCELLED : JOB_FAILED;
    log_write(well ? LOG_LEVEL_INFO : LOG_LEVEL_WARN,
              "%s: %" PRIu64 " files, %s, %" PRIu64 " skipped, %" PRIu64 " failed%s%s",
              job_state_name(job->state), job->tally.files_done,
              text_bytes(job->tally.bytes_done).text, job->tally.skipped, job->tally.failed,
              error ? ": " : "", job->error.text);
    job_answer_command(job);
    pthread_mutex_unlock(&job->lock);
    if (job->on_end)
        job->on_end(job);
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
    job->state = reason ? JOB_WAITING : JOB_RUNNING;
    if (!job->stopped)
        text_copy(job->error.text, sizeof job->error.text, reason ? reason : "");
    pthread_mutex_unlock(&job->lock);
}

bool job_is_waiting(struct job *job)
{
    pthread_mutex_lock(&job->lock);
    bool waiting = job->state == JOB_WAITING && !job->stopped;
    pthread_mutex_unlock(&job->lock);
    return waiting;
}

void job_set_blocked(struct job *job, const char *reason)
{
    pthread_mutex_lock(&job->lock);
    text_copy(job->blocked, sizeof job->blocked, reason ? reason : "");
    pthread_mutex_unlock(&job->lock);
}

void job_set_destination(struct job *job, const char *folder)
{
    pthread_mutex_lock(&job->lock);
    if (strncmp(job->folder, folder, LIMIT_PATH) != 0)
        job->folder = arena_copy(&job->arena, folder, strnlen(folder, LIMIT_PATH));
    pthread_mutex_unlock(&job->lock);
}

bool job_note_progress(struct job *job)
{
    pthread_mutex_lock(&job->lock);
    uint64_t done = job->tally.bytes_done + job->tally.files_done;
    pthread_mutex_unlock(&job->lock);
    if (done <= job->furthest)
        return false;
    job->furthest = done;
    job->restarts = 0;
    return true;
}

void job_set_verdict(struct job *job, const char *verdict, uint64_t copies)
{
    pthread_mutex_lock(&job->lock);
    job->verdict = arena_copy(&job->arena, verdict, strnlen(verdict, LIMIT_REASON));
    job->copies = copies;
    pthread_mutex_unlock(&job->lock);
}

uint64_t job_bytes_found(struct job *job)
{
    pthread_mutex_lock(&job->lock);
    uint64_t bytes = job->tally.bytes;
    pthread_mutex_unlock(&job->lock);
    return bytes;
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

int job_wire(struct job *job, const struct msg_job_wire *facts, struct link_stats **stats)
{
    pthread_mutex_lock(&job->lock);
    size_t number = 0;
    while (number < job->wire_count && !is_same_wire(&job->wires[number]->facts, facts))
        number++;
    if (number == job->wire_count && number < LIMIT_JOB_WIRES) {
        struct job_wire *wire = job->wires[job->wire_count++] = memory_zeroed(sizeof *wire);
        schema_copy(schema_job_wire(), &wire->facts, facts, &job->arena);
        pthread_mutex_init(&wire->stats.lock, NULL);
        wire->stats.fast =
            strcmp(facts->kind, "thunderbolt") == 0 || strcmp(facts->kind, JOB_WIRE_LOCAL) == 0;
        if (wire->stats.fast && !job->request.limit)
            level_start_off(&wire->stats.level);
    }
    *stats = number < LIMIT_JOB_WIRES ? &job->wires[number]->stats : NULL;
    pthread_mutex_unlock(&job->lock);
    return *stats ? (int)number : -1;
}

void job_add_earlier(struct job *job, const struct msg_job_record *record)
{
    for (size_t i = 0; i < record->routes.count; i++) {
        struct link_stats *stats;
        int number = job_wire(job, &record->routes.items[i], &stats);
        pthread_mutex_lock(&job->lock);
        if (number >= 0)
            job->wires[number]->earlier = record->routes.items[i].bytes;
        pthread_mutex_unlock(&job->lock);
    }
    pthread_mutex_lock(&job->lock);
    if ((int64_t)record->started < job->started)
        job->started = (int64_t)record->started;
    pthread_mutex_unlock(&job->lock);
}
