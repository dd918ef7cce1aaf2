#include "services/transfer/job/job_table.h"

#include <string.h>
#include <sys/resource.h>

#include "lib/config/timetable.h"
#include "services/transfer/job/job_events.h"

/* Roughly how many descriptors each takes. */
#define FILES_OF_PROCESS 40
#define FILES_A_COMMAND 3
#define FILES_A_JOB 10
#define LIMITS_MS 1000

void job_table_init(struct job_table *table, struct config *config)
{
    pthread_mutex_init(&table->lock, NULL);
    TAILQ_INIT(&table->jobs);
    table->config = config_hold(config);
}

static void count_wire(struct msg_jobs *sum, const char *peer, const struct job_wire *wire,
                       struct arena *arena)
{
    if (!sum->wires.items)
        sum->wires.items = arena_alloc(arena, JOB_TABLE_TOTALS_MAX * sizeof *sum->wires.items);
    struct msg_wire_total *total = sum->wires.items, *end = total + sum->wires.count;
    while (total < end &&
           (strcmp(total->peer, peer) != 0 || strcmp(total->interface, wire->facts.interface) != 0))
        total++;
    if (total == sum->wires.items + JOB_TABLE_TOTALS_MAX)
        return;
    if (total == end) {
        struct msg_wire_total fresh = {peer, wire->facts.interface, wire->facts.link, 0, 0};
        schema_copy(schema_wire_total(), total, &fresh, arena);
        sum->wires.count++;
    }
    total->sent += wire->stats.sent;
    total->received += wire->stats.received;
}

static void count_job(struct msg_jobs *sum, struct job *job, struct arena *arena)
{
    pthread_mutex_lock(&job->lock);
    for (size_t i = 0; *job->request.peer && i < job->wire_count; i++)
        count_wire(sum, job->request.peer, job->wires[i], arena);
    if (job->ended && !job->error.fault && !job->tally.failed)
        sum->done++;
    else if (job->ended)
        sum->failed++;
    pthread_mutex_unlock(&job->lock);
}

static void forget(struct job_table *table, struct job *job)
{
    TAILQ_REMOVE(&table->jobs, job, link);
    count_job(&table->forgotten, job, &table->arena);
    job_events_forget_wait(job);
    job_release(job);
}

void job_table_forget(struct job_table *table, struct job *job)
{
    pthread_mutex_lock(&table->lock);
    uint64_t done = table->forgotten.done, failed = table->forgotten.failed;
    forget(table, job);
    table->forgotten.done = done;
    table->forgotten.failed = failed;
    pthread_mutex_unlock(&table->lock);
}

void job_table_count_failure(struct job_table *table)
{
    pthread_mutex_lock(&table->lock);
    table->forgotten.failed++;
    pthread_mutex_unlock(&table->lock);
}

void job_table_pause(struct job *job)
{
    job->paused = true;
    job_cancel(job, "it was paused");
}

/* NULL if the job's limit cannot change. A [job] follows the config, reloads included. */
static const char *timetable_of(const struct job_table *table, const struct job *job)
{
    const struct jobconfig *section =
        *job->name ? jobconfig_find(&table->config->jobs, job->name) : NULL;
    if (section)
        return *section->limit ? section->limit : "off";
    return *job->request.timetable ? job->request.timetable : NULL;
}

static void update_limits(void *context)
{
    struct job_table *table = context;
    struct job *job;
    pthread_mutex_lock(&table->lock);
    TAILQ_FOREACH (job, &table->jobs, link) {
        const char *timetable = job_has_ended(job, NULL) ? NULL : timetable_of(table, job);
        if (!timetable)
            continue;
        job->limit = timetable_rate_now(timetable);
        loop_after(job->ctx->loop, LIMITS_MS, update_limits, table);
    }
    pthread_mutex_unlock(&table->lock);
}

static void tell_of_end(void *context)
{
    struct job *job = context;
    struct job_table *table = job->table;
    table->ended(table->context, job);
    job_release(job);
    job_table_trim(table);
}

static void on_end(struct job *job)
{
    loop_post(job->ctx->loop, tell_of_end, job_hold(job));
}

void job_table_free(struct job_table *table)
{
    if (table->awake.loop) {
        keep_awake_close(&table->awake);
        loop_cancel(table->awake.loop, update_limits, table);
    }
    for (struct job *job = TAILQ_FIRST(&table->jobs), *next; job; job = next) {
        next = TAILQ_NEXT(job, link);
        forget(table, job);
    }
    config_release(table->config);
    arena_free(&table->arena);
}

void job_table_set_config(struct job_table *table, struct config *config)
{
    pthread_mutex_lock(&table->lock);
    struct config *old = table->config;
    table->config = config_hold(config);
    pthread_mutex_unlock(&table->lock);
    config_release(old);
}

struct config *job_table_config(struct job_table *table)
{
    pthread_mutex_lock(&table->lock);
    struct config *config = config_hold(table->config);
    pthread_mutex_unlock(&table->lock);
    return config;
}

static bool has_running_job(void *context)
{
    struct job_table *table = context;
    struct job *job;
    pthread_mutex_lock(&table->lock);
    TAILQ_FOREACH (job, &table->jobs, link) {
        if (!job->paused && !job_has_ended(job, NULL))
            break;
    }
    pthread_mutex_unlock(&table->lock);
    return job != NULL;
}

bool job_table_add(struct job_table *table, struct job *job, struct error *error)
{
    size_t running = 0, peers_own = 0;
    bool taken = false;
    struct job *other, *abandoned = NULL;
    pthread_mutex_lock(&table->lock);
    TAILQ_FOREACH (other, &table->jobs, link) {
        if (job_has_ended(other, NULL))
            continue;
        running++;
        bool same = strcmp(other->request.id, job->request.id) == 0 &&
                    strcmp(other->tls_sha256, job->tls_sha256) == 0;
        if (same && job->session && other->session)
            job_stop(other, FAULT_DOWN, "the peer has started it over");
        taken = taken || (same && !job->accepted);
        if (job->accepted && strcmp(other->tls_sha256, job->tls_sha256) == 0) {
            peers_own++;
            abandoned = !abandoned && job_is_waiting(other) ? other : abandoned;
        }
    }
    if (peers_own >= JOB_TABLE_PEER_JOBS_MAX && abandoned) {
        job_stop(abandoned, FAULT_DOWN, "it was silent, and the peer has begun too many others");
        peers_own = 0;
    }
    bool ok = false;
    if (job->ctx->stopping)
        error_set(error, FAULT_DOWN, "transfer is stopping");
    else if (taken)
        error_set(error, FAULT_USAGE, "a job with the id %s is running", job->request.id);
    else if (peers_own >= JOB_TABLE_PEER_JOBS_MAX)
        error_fail(error, CAUSE_LIMIT, "%d jobs from this peer are running, which is the limit",
                   JOB_TABLE_PEER_JOBS_MAX);
    else if (running >= LIMIT_JOBS)
        error_fail(error, CAUSE_LIMIT, "%d jobs are running, which is the limit", LIMIT_JOBS);
    else
        ok = true;
    if (ok) {
        job_hold(job)->table = table;
        job->on_end = on_end;
        const char *timetable = timetable_of(table, job);
        if (timetable) {
            job->limit = job->request.limit = timetable_rate_now(timetable);
            loop_post(job->ctx->loop, update_limits, table);
        }
        TAILQ_INSERT_TAIL(&table->jobs, job, link);
        if (!table->awake.loop)
            table->awake = (struct keep_awake){
                .loop = job->ctx->loop, .is_busy = has_running_job, .context = table};
        keep_awake_notice(&table->awake);
    }
    pthread_mutex_unlock(&table->lock);
    return ok;
}

bool job_table_has_turn(struct job_table *table, const struct job *job)
{
    size_t commands = 0, ahead = 0, ahead_with_peer = 0;
    bool passed = false;
    struct job *other;
    pthread_mutex_lock(&table->lock);
    TAILQ_FOREACH (other, &table->jobs, link) {
        passed = passed || other == job;
        if (other->accepted || other->paused || job_has_ended(other, NULL))
            continue;
        commands++;
        ahead += !passed;
        ahead_with_peer += !passed && strcmp(other->request.peer, job->request.peer) == 0;
    }
    pthread_mutex_unlock(&table->lock);
    struct rlimit files = {.rlim_cur = RLIM_INFINITY};
    getrlimit(RLIMIT_NOFILE, &files);
    size_t needed = FILES_OF_PROCESS + commands * FILES_A_COMMAND + (ahead + 1) * FILES_A_JOB;
    return !ahead || (ahead_with_peer < JOB_TABLE_TURNS_MAX && needed <= files.rlim_cur);
}

/* A job that anyone else still holds may yet be asked about. */
static bool is_history(struct job *job)
{
    return job->holders == 1 && job_has_ended(job, NULL);
}

void job_table_trim(struct job_table *table)
{
    size_t ended = 0;
    struct job *job;
    pthread_mutex_lock(&table->lock);
    TAILQ_FOREACH (job, &table->jobs, link)
        ended += is_history(job);
    for (job = TAILQ_FIRST(&table->jobs); job && ended > JOB_TABLE_ENDED_MAX;) {
        struct job *next = TAILQ_NEXT(job, link);
        if (is_history(job)) {
            forget(table, job);
            ended--;
        }
        job = next;
    }
    pthread_mutex_unlock(&table->lock);
}

struct job *job_table_find_command(struct job_table *table, const char *id)
{
    struct job *job, *newest = NULL;
    pthread_mutex_lock(&table->lock);
    TAILQ_FOREACH (job, &table->jobs, link) {
        if (!job->accepted && strcmp(job->request.id, id) == 0)
            newest = job;
    }
    if (newest)
        job_hold(newest);
    pthread_mutex_unlock(&table->lock);
    return newest;
}

struct job *job_table_find_session(struct job_table *table, const char *tls_sha256,
                                   uint64_t session)
{
    struct job *job;
    pthread_mutex_lock(&table->lock);
    TAILQ_FOREACH (job, &table->jobs, link) {
        if (job->session && job->session_id == session &&
            strcmp(job->tls_sha256, tls_sha256) == 0) {
            job_hold(job);
            break;
        }
    }
    pthread_mutex_unlock(&table->lock);
    return job;
}

static bool is_cancelled(struct job *job)
{
    struct error error;
    return job_has_ended(job, &error) && error.cause == CAUSE_CANCELLED;
}

struct job *job_table_find_running(struct job_table *table, const char *prefix, size_t *matches)
{
    struct job *job, *found = NULL, *exact = NULL, *cancelled = NULL;
    size_t count = 0;
    pthread_mutex_lock(&table->lock);
    TAILQ_FOREACH (job, &table->jobs, link) {
        if (!*prefix || (job->detached && !is_cancelled(job)) ||
            strncmp(job->request.id, prefix, strlen(prefix)) != 0)
            continue;
        if (job_has_ended(job, NULL) && (!job->paused || job->detached)) {
            cancelled = is_cancelled(job) ? job : cancelled;
            continue;
        }
        count += !found || strcmp(found->request.id, job->request.id) != 0;
        found = job;
        if (strcmp(job->request.id, prefix) == 0 && (!exact || !job->accepted))
            exact = job;
    }
    found = exact ? exact : count == 1 ? found : count ? NULL : cancelled;
    if (found)
        job_hold(found);
    pthread_mutex_unlock(&table->lock);
    *matches = exact ? 1 : count;
    return found;
}

void job_table_wake_all(struct job_table *table)
{
    struct job *job;
    pthread_mutex_lock(&table->lock);
    TAILQ_FOREACH (job, &table->jobs, link)
        job_wake(job);
    pthread_mutex_unlock(&table->lock);
}

void job_table_stop_all(struct job_table *table, enum fault fault, const char *reason)
{
    struct job *job;
    pthread_mutex_lock(&table->lock);
    TAILQ_FOREACH (job, &table->jobs, link)
        job_stop(job, fault, reason);
    pthread_mutex_unlock(&table->lock);
}

static bool has_stranger(const struct job *job, const struct peers *peers)
{
    const struct msg_job_request *request = &job->request;
    return (*request->peer && !peers_by_name(peers, request->peer)) ||
           (*request->from_peer && !peers_by_name(peers, request->from_peer));
}

void job_table_stop_strangers(struct job_table *table, const struct peers *peers)
{
    struct job *job;
    pthread_mutex_lock(&table->lock);
    TAILQ_FOREACH (job, &table->jobs, link) {
        if (job->accepted ? !peers_by_key(peers, job->tls_sha256) : has_stranger(job, peers))
            job_stop(job, FAULT_UNTRUSTED, "the two nodes are no longer paired");
    }
    pthread_mutex_unlock(&table->lock);
}

/* Lists the job only if `ended` is true of it. */
static void list_job(struct msg_jobs *out, struct job *job, bool ended, struct arena *arena)
{
    pthread_mutex_lock(&job->lock);
    if ((job->ended != 0) == ended)
        job_describe(job, &out->jobs.items[out->jobs.count++], arena);
    pthread_mutex_unlock(&job->lock);
}

void job_table_describe(struct job_table *table, struct msg_jobs *out, struct arena *arena)
{
    size_t most = (size_t)2 * LIMIT_JOBS;
    pthread_mutex_lock(&table->lock);
    schema_copy(schema_jobs(), out, &table->forgotten, arena);
    struct msg_wire_total *totals = arena_alloc(arena, JOB_TABLE_TOTALS_MAX * sizeof *totals);
    out->wires.items = memcpy(totals, out->wires.items, out->wires.count * sizeof *totals);
    out->jobs.items = arena_alloc(arena, most * sizeof *out->jobs.items);
    struct job *job;
    TAILQ_FOREACH (job, &table->jobs, link) {
        count_job(out, job, arena);
        list_job(out, job, false, arena);
    }
    size_t running = out->jobs.count;
    TAILQ_FOREACH (job, &table->jobs, link) {
        if (out->jobs.count < most && out->jobs.count - running < JOB_TABLE_ENDED_MAX * 2)
            list_job(out, job, true, arena);
    }
    pthread_mutex_unlock(&table->lock);
}
