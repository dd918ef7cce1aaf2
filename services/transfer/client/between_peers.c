#include "services/transfer/client/between_peers.h"

#include <string.h>

#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "services/transfer/client/relay.h"
#include "services/transfer/disk/asked.h"
#include "services/transfer/disk/path.h"
#include "services/transfer/job/job_record.h"

#define TICK_MS 20
#define SAVE_MS 50

struct attempt {
    struct wire_keeper *to, from;
    struct relay *relay;
    const struct wire_keeper *ended; /* whose peer or wire ended the session, or NULL */
};

/* Whether a path has `source`, whose names may be globs, as its start, or is the start of it. */
static bool overlaps(const char *source, const char *path, struct arena *arena)
{
    char *globs = arena_text(arena, source), *names = arena_text(arena, path);
    while (globs && names) {
        const char *glob = strsep(&globs, "/"), *name = strsep(&names, "/");
        if (strcmp(glob, name) != 0 && !asked_glob_matches(glob, name))
            return false;
    }
    return true;
}

/* A mirror would remove a source that lies in its own copy. */
static bool check_apart(const struct msg_job_request *request, struct error *error)
{
    struct arena arena = {0};
    const char *folder = path_tidy(request->remote, &arena, error);
    bool ok = folder != NULL;
    for (size_t i = 0; ok && i < request->sources.count; i++) {
        const char *source = path_tidy(request->sources.items[i], &arena, error);
        ok = source &&
             (!overlaps(source, arena_format(&arena, "%s/%s", folder, path_leaf(source)), &arena) ||
              error_set(error, FAULT_USAGE,
                        "%.300s and its copy in %.300s would lie one within the other", source,
                        folder));
    }
    arena_free(&arena);
    return ok;
}

static struct job *new_source(struct wire_keeper *to, struct error *error)
{
    struct job *job = to->job;
    struct msg_job_request request = job->request;
    bool one_peer = strcmp(request.peer, request.from_peer) == 0;
    if (!request.sources.count || job->action != ACTION_SEND || request.pipe || *request.receipt) {
        error_set(error, FAULT_USAGE,
                  "a copy between peers needs sources, and takes no pipe or receipt");
        return NULL;
    }
    if (one_peer && !check_apart(&request, error))
        return NULL;
    request.action = job_action_name(ACTION_GET);
    request.peer = request.from_peer;
    request.from_peer = "";
    request.remote = request.sources.items[0];
    request.again = to->begun;
    request.bond = false;
    struct job *source = job_new_part(job, &request, error);
    /* A peer takes a second job with one id for the first, begun again. */
    if (source && one_peer)
        source->request.id = arena_format(&source->arena, "%.28s-0", job->request.id);
    return source;
}

static void show_source_wait(struct job *job, struct job *source)
{
    char reason[ERROR_TEXT_MAX];
    pthread_mutex_lock(&source->lock);
    text_copy(reason, sizeof reason, source->state == JOB_WAITING ? source->error.text : "");
    pthread_mutex_unlock(&source->lock);
    job_set_blocked(job, reason);
}

/* The source gets only as many streams as can have a partner, as it puts work on each. */
static enum standing poll_peers(struct attempt *attempt, uint64_t streams, struct error *error)
{
    struct wire_keeper *to = attempt->to, *from = &attempt->from;
    bool may_greet = relay_exchange_terms(attempt->relay, to->pool.numbers);
    to->job->request.streams = relay_has_paired(attempt->relay) ? streams : 1;
    attempt->ended = to;
    enum standing standing = wire_keeper_poll(to, error);
    if (standing != STANDING_JOINED || !may_greet || !to->open)
        return standing;
    from->job->request.streams = to->open;
    from->job->limit = to->job->limit;
    attempt->ended = from;
    standing = wire_keeper_poll(from, error);
    show_source_wait(to->job, from->job);
    /* Only the destination can tell that all has arrived. */
    return standing == STANDING_FINISHED ? STANDING_UNKNOWN : standing;
}

static enum standing run(struct attempt *attempt, struct error *error)
{
    struct job *job = attempt->to->job;
    uint64_t streams = job->request.streams;
    enum standing standing = STANDING_JOINED;
    for (int64_t saved = clock_ms(); standing == STANDING_JOINED; job_sleep(job, TICK_MS)) {
        attempt->ended = NULL;
        if (relay_is_finished(attempt->relay) || job_is_stopped(job, error) ||
            job_is_stopped(attempt->from.job, error))
            break;
        relay_poll(attempt->relay);
        job_note_progress(job);
        if (clock_ms() - saved >= SAVE_MS && !attempt->to->waiting_since) {
            job_record_save(job);
            saved = clock_ms();
        }
        standing = poll_peers(attempt, streams, error);
    }
    job->request.streams = streams;
    job_set_blocked(job, NULL);
    bool finished = relay_is_finished(attempt->relay), finishing = relay_poll(attempt->relay);
    if (finished || (standing == STANDING_FINISHED && finishing))
        return STANDING_FINISHED;
    return standing == STANDING_FINISHED ? STANDING_UNKNOWN : standing;
}

static void stop_peer(const struct attempt *attempt, struct wire_keeper *keeper,
                      const struct error *why)
{
    if (keeper != attempt->ended)
        wire_keeper_send_stop(keeper, keeper->session->id, why);
}

enum standing between_peers_attempt(struct wire_keeper *to, uint64_t id, struct error *error)
{
    struct job *source = new_source(to, error);
    struct attempt attempt = {to, .relay = source ? relay_new(source, to->job, id, error) : NULL};
    if (!attempt.relay) {
        job_release(source);
        return STANDING_REFUSED;
    }
    wire_keeper_init(&attempt.from, source);
    wire_keeper_begin(&attempt.from, relay_session(attempt.relay, RELAY_SOURCE));
    wire_keeper_begin(to, relay_session(attempt.relay, RELAY_DESTINATION));
    enum standing standing = run(&attempt, error);
    if (standing == STANDING_FINISHED)
        wire_keeper_await_hang_up(&attempt.from);
    stream_pool_close(&attempt.from.pool);
    stream_pool_close(&to->pool);
    if (standing == STANDING_UNKNOWN ||
        (standing != STANDING_FINISHED && error->fault != FAULT_DOWN)) {
        stop_peer(&attempt, &attempt.from, error);
        stop_peer(&attempt, to, error);
    }
    wire_keeper_free(&attempt.from);
    relay_free(attempt.relay);
    job_release(source);
    return standing;
}
