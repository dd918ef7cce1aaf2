#include "services/transfer/session/session.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/memory.h"
#include "services/transfer/disk/share.h"
#include "services/transfer/receiver/recv_loop.h"
#include "services/transfer/sender/send_loop.h"

static struct share_query query_of(struct session *session)
{
    const struct job *job = session->job;
    return (struct share_query){job->ctx->home, job->config, job->request.peer, &session->arena};
}

static bool send_local(struct session *session, struct error *error)
{
    struct job *job = session->job;
    const struct strings *paths = &job->request.local;
    /* In the job's arena, because the receipt reads them after the session has gone. */
    struct origin *origins = job_alloc(job, paths->count * sizeof *origins);
    for (size_t i = 0; i < paths->count; i++) {
        const char *path = paths->items[i], *leaf = path_leaf(path);
        if (*path != '/' || !*leaf)
            return error_set(error, FAULT_USAGE, "cannot send '%s': name what is in it", path);
        size_t length = leaf - path > 1 ? (size_t)(leaf - path) - 1 : 1;
        origins[i] = (struct origin){
            .base = memcpy(job_alloc(job, length + 1), path, length), .inner = leaf, .name = leaf};
    }
    session->sender = sender_new(job, origins, paths->count, error);
    return session->sender != NULL;
}

static bool check_pipe_source(const struct share *area, struct error *error)
{
    struct folder folder;
    folder_init(&folder, area->root);
    int fd = folder_open_file(&folder, *area->rest ? area->rest : ".", &(struct stat){0}, error);
    folder_free(&folder);
    if (fd < 0)
        return error_wrap(error, "only one regular file can go to standard output");
    close(fd);
    return true;
}

/* The name under which what the command asked for arrives, or NULL if its path is bad. */
static const char *name_asked_for(struct session *session, struct error *error)
{
    const char *path = path_tidy(session->job->request.remote, &session->arena, error);
    return path ? path_leaf(path) : NULL;
}

static bool send_share(struct session *session, struct error *error)
{
    struct job *job = session->job;
    struct origin *origin = arena_alloc(&session->arena, sizeof *origin);
    origin->name = name_asked_for(session, error);
    if (!origin->name)
        return false;
    bool lists_shares = job->action == ACTION_LS && !*origin->name;
    if (!lists_shares) {
        struct share_query query = query_of(session);
        struct share area;
        if (!share_for_reading(&query, job->request.remote, &area, error))
            return false;
        session->share = area.root;
        if (job->request.pipe && !check_pipe_source(&area, error))
            return false;
        origin->base = area.path;
        origin->held = &session->share;
        origin->inner = *area.rest ? area.rest : ".";
    }
    session->sender = sender_new(job, origin, !lists_shares, error);
    return session->sender != NULL;
}

static bool receive(struct session *session, int root, const char *path, const char *only,
                    struct error *error)
{
    /* Journals are found by path, so one folder must have one path. */
    char *real = root < 0 ? NULL : realpath(path, NULL);
    path = arena_text(&session->arena, real ? real : path);
    free(real);
    session->receiver = receiver_new(session->job, root, path, only, error);
    return session->receiver != NULL;
}

static bool receive_from_peer(struct session *session, struct error *error)
{
    const struct job *job = session->job;
    struct share_query query = query_of(session);
    struct share area;
    if (!share_for_writing(&query, job->request.remote, &area, error))
        return false;
    struct folder folder;
    folder_init(&folder, area.root);
    folder.make_mode = job->request.dry_run ? 0 : 0777;
    folder.sync_made = true;
    int root = folder_enter_all(&folder, area.rest, error);
    if (root >= 0 && (root = fcntl(root, F_DUPFD_CLOEXEC, 0)) < 0)
        error_system(error, "cannot open the destination");
    folder_free(&folder);
    close(area.root);
    return (root >= 0 || (job->request.dry_run && error->number == ENOENT)) &&
           receive(session, root, arena_format(&session->arena, "%s/%s", area.path, area.rest),
                   NULL, error);
}

static bool receive_locally(struct session *session, struct error *error)
{
    const struct msg_job_request *request = &session->job->request;
    const char *only = name_asked_for(session, error);
    if (!only)
        return false;
    if (request->pipe)
        return receive(session, -1, "standard output", only, error);
    if (request->local.count != 1 || *request->local.items[0] != '/')
        return error_set(error, FAULT_USAGE, "get needs one folder to write in");
    const char *path = request->local.items[0];
    if (!request->dry_run && !file_make_folders(path, 0777, error))
        return false;
    int root = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (root < 0 && !(request->dry_run && errno == ENOENT))
        return error_system(error, "cannot write in %s", path);
    return receive(session, root, path, only, error);
}

static bool start(struct session *session, struct error *error)
{
    const struct job *job = session->job;
    switch (job->action) {
    case ACTION_SEND:
        return job->accepted ? receive_from_peer(session, error) : send_local(session, error);
    case ACTION_GET:
        return job->accepted ? send_share(session, error) : receive_locally(session, error);
    case ACTION_LS:
        return job->accepted ? send_share(session, error) : receive(session, -1, "", NULL, error);
    case ACTION_BENCH:
        return job->accepted ? receive(session, -1, "", NULL, error) : send_local(session, error);
    default:
        return error_set(error, FAULT_USAGE, "there is no action '%s'", job->request.action);
    }
}

struct session *session_open(struct job *job, uint64_t id, struct error *error)
{
    struct session *session = memory_zeroed(sizeof *session);
    session->id = id;
    session->job = job;
    session->share = -1;
    stream_set_init(&session->stream_set);
    if (start(session, error))
        return session;
    session_free(session);
    return NULL;
}

void session_close(struct session *session)
{
    stream_set_close(&session->stream_set);
    if (session->sender)
        sender_free(session->sender);
    if (session->receiver)
        receiver_free(session->receiver);
    if (session->share >= 0)
        close(session->share);
    session->share = -1;
    session->sender = NULL;
    session->receiver = NULL;
}

void session_free(struct session *session)
{
    session_close(session);
    stream_set_free(&session->stream_set);
    arena_free(&session->arena);
    free(session);
}

void session_run(struct session *session, struct stream *stream)
{
    link_stats_enter(stream->stats);
    if (session->sender)
        send_loop_run(session->sender, stream);
    else
        recv_loop_run(session->receiver, stream);
    log_debug("a stream ended: %s", stream->error.text);
    stream_settle_waits(stream);
    stream->stats->streams--;
    stream_set_retire_one(&session->stream_set, stream->number);
    stream_set_leave(&session->stream_set, stream);
    job_ring(session->job);
}

bool session_poll(struct session *session, struct error *error)
{
    struct msg_tally tally;
    bool over = session->sender ? sender_poll(session->sender, &tally, error)
                                : receiver_poll(session->receiver, &tally, error);
    job_set_tally(session->job, &tally);
    return over;
}

bool session_is_finishing(const struct session *session)
{
    return session->sender && sender_is_finishing(session->sender);
}

void session_note_silence(struct session *session, bool silent)
{
    if (session->receiver)
        session->receiver->dest.claimant.silent = silent;
}
