#include "services/transfer/session/session.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/memory.h"
#include "lib/os/disk.h"
#include "proto/features.h"
#include "services/transfer/disk/asked.h"
#include "services/transfer/disk/trash.h"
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
    struct source_root *sources = job_alloc(job, paths->count * sizeof *sources);
    for (size_t i = 0; i < paths->count; i++) {
        const char *path = paths->items[i], *leaf = path_leaf(path);
        if (*path != '/' || !*leaf)
            return error_set(error, FAULT_USAGE, "cannot send '%s': name what is in it", path);
        size_t length = leaf - path > 1 ? (size_t)(leaf - path) - 1 : 1;
        sources[i] = (struct source_root){
            .base = memcpy(job_alloc(job, length + 1), path, length),
            .inner = leaf,
            .file_mode = job->request.offload.plain_modes ? (mode_t)job->request.mode : 0,
            .name = paths->count == 1 && *job->request.name ? job->request.name : leaf};
    }
    session->sender = sender_new(job, sources, paths->count, error);
    return session->sender != NULL;
}

static bool check_one_file(const struct share_sources *sources, struct error *error)
{
    if (sources->count != 1)
        return error_fail(error, CAUSE_USAGE, "only one file can go to standard output, not %zu",
                          sources->count);
    struct folder folder;
    folder_init(&folder, *sources->roots->held);
    folder.access = sources->roots->access;
    int fd = folder_open_file(&folder, sources->roots->inner, &(struct stat){0}, error);
    folder_free(&folder);
    if (fd < 0)
        return error_wrap(error, "only one regular file can go to standard output");
    close(fd);
    return true;
}

static bool send_share(struct session *session, struct error *error)
{
    struct job *job = session->job;
    struct share_sources *sources = &session->sources;
    struct share_query query = query_of(session);
    struct strings paths = asked_sources(&job->request);
    bool listing = job->source.kind == ENDPOINT_LISTING;
    const char *first = path_tidy(paths.items[0], &session->arena, error);
    if (!first)
        return false;
    /* A listing of no path is one of the shares. */
    size_t count = listing ? *first != '\0' : paths.count;
    for (size_t i = 0; i < count; i++) {
        if (!share_sources_add(sources, &query, listing ? SHARE_LIST : SHARE_READ, paths.items[i],
                               !listing && job->request.sources.count, error))
            return false;
    }
    if (job->request.pipe && !check_one_file(sources, error))
        return false;
    session->sender = sender_new(job, sources->roots, sources->count, error);
    return session->sender != NULL;
}

static bool receive(struct session *session, int root, const char *path, const char *only,
                    struct error *error)
{
    session->receiver = receiver_new(session->job, root, path, only, error);
    return session->receiver != NULL;
}

/* A `get` obeys its command's umask, which the request gives as the mode of a new file. */
static mode_t new_folder_mode(const struct job *job)
{
    mode_t file = job->destination.kind == ENDPOINT_FILES ? (mode_t)job->request.mode : 0;
    return file ? S_IRWXU | file | (file & 0044) >> 2 : 0777;
}

/* Into `share.rest`, which is made if it is missing. A dry run only finds out that it could be. */
static bool receive_in_folder(struct session *session, const char *only, struct error *error)
{
    const struct share *share = &session->share;
    struct volume volume = {0};
    volume_init(&volume, share->root, session->job->request.dry_run);
    if (!volume_check_path(&volume, share->rest, error))
        return false;
    struct folder folder;
    folder_init(&folder, share->root);
    folder.access = share->access.rules ? &share->access : NULL;
    folder.dry_run = session->job->request.dry_run;
    folder.make_mode = folder.dry_run ? 0 : new_folder_mode(session->job);
    folder.sync_made = !folder.dry_run;
    folder.keeps_modes = true;
    int root = folder_open_destination(&folder, share->rest, error);
    session->made = folder.made;
    folder_free(&folder);
    if (root < 0 && !(folder.dry_run && folder.made && error->cause == CAUSE_NOT_FOUND))
        return false;
    /* Journals are found by path, so one folder must have one path. */
    const char *path = arena_format(&session->arena, "%s/%s", share->path, share->rest);
    char *real = root < 0 ? NULL : realpath(path, NULL);
    path = real ? arena_text(&session->arena, real) : path;
    free(real);
    return receive(session, root, path, only, error);
}

/* A `get` replaces for good unless it is a mirror. */
static bool keeps_replaced(const struct job *job)
{
    return job->request.options.mirror ||
           (job->accepted && job->request.overwrite && job->config->keep_trash);
}

static bool receive_in_share(struct session *session, struct error *error)
{
    struct job *job = session->job;
    struct share_query query = query_of(session);
    struct share *share = &session->share;
    if (!share_open(&query, SHARE_WRITE, job->destination.path, share, error) ||
        !receive_in_folder(session, NULL, error))
        return false;
    if (keeps_replaced(job))
        session->trash = trash_new(share->root, share->path, share->rest, query.peer, true);
    struct destination *dest = &session->receiver->dest;
    dest->access = &share->access;
    dest->trash = session->trash;
    dest->in_inbox = share->is_inbox;

    session->destination =
        arena_format(query.arena, "%s%s%s", share->name, *share->rest ? "/" : "", share->rest);
    job_set_destination(job, session->destination);
    const char *first = arena_copy(query.arena, share->rest, strcspn(share->rest, "/"));
    const char *meant =
        share->is_inbox && session->made == 1 ? share_near_miss(&query, first) : NULL;
    if (meant)
        session->remark = arena_format(
            query.arena, "'%s' is a new folder in the inbox; did you mean the share '%s'?", first,
            meant);
    return true;
}

/* The user's own path may lead through links, as far as it exists. */
static bool open_local_folder(struct session *session, const char *path, struct error *error)
{
    struct share *share = &session->share;
    char *existing = arena_text(&session->arena, path), *end = strchr(existing, '\0');
    while (end > existing + 1 && lstat(existing, &(struct stat){0}) < 0 && errno == ENOENT) {
        end = strrchr(existing, '/');
        end += end == existing;
        *end = '\0';
    }
    char *rest = arena_alloc(&session->arena, strlen(path) + 1);
    share->rest = rest;
    for (const char *next = path + (end - existing); *next; next++) {
        if (*next != '/' || (rest > share->rest && next[1] && next[1] != '/'))
            *rest++ = *next;
    }
    share->path = existing;
    share->root = open(existing, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (share->root < 0 && errno == EACCES)
        share->root = disk_open_for_search(existing);
    return share->root >= 0 || error_system(error, "cannot write in %s", path);
}

static bool receive_locally(struct session *session, struct error *error)
{
    const struct endpoint *destination = &session->job->destination;
    /* The sender of a local copy is this process. */
    const char *only =
        session->job->accepted ? NULL : asked_names(&session->job->request, &session->arena, error);
    if (!only && !session->job->accepted)
        return false;
    if (destination->kind == ENDPOINT_PIPE)
        return receive(session, -1, "standard output", only, error);
    if (destination->paths.count != 1 || *destination->paths.items[0] != '/')
        return error_set(error, FAULT_USAGE, "get needs one folder to write in");
    const char *path = destination->paths.items[0];
    if (!open_local_folder(session, path, error))
        return false;
    if (!receive_in_folder(session, only, error))
        return error_wrap(error, "cannot write in %s", path);
    struct destination *dest = &session->receiver->dest;
    if (keeps_replaced(session->job) && dest->root >= 0)
        dest->trash = session->trash =
            trash_new(dest->root, dest->path, "", session->job->request.peer, true);
    return true;
}

static bool start(struct session *session, struct error *error)
{
    const struct job *job = session->job;
    bool sends = job->destination.kind == ENDPOINT_PEER;
    if (job->action >= ACTION_PUT)
        return error_set(error, FAULT_USAGE, "there is no action '%s'", job->request.action);
    switch (sends ? job->source.kind : job->destination.kind) {
    case ENDPOINT_SHARE:
        return sends ? send_share(session, error) : receive_in_share(session, error);
    case ENDPOINT_LISTING:
        return sends ? send_share(session, error) : receive(session, -1, "", NULL, error);
    case ENDPOINT_BENCH:
        return sends ? send_local(session, error) : receive(session, -1, "", NULL, error);
    default:
        return sends ? send_local(session, error) : receive_locally(session, error);
    }
}

/* The end that walks the source matches the globs. An older receiver would lose a Mac's forks. */
static unsigned needs_of(const struct job *job)
{
    if (job->request.options.recursive)
        return FEATURE_MANAGE;
    bool sends_files = job->source.kind == ENDPOINT_FILES || job->source.kind == ENDPOINT_SHARE;
    if (disk_is_mac() && sends_files && !job->request.pipe)
        return FEATURE_MAC_FILES;
    const struct strings *globs = &job->request.exclude;
    for (size_t i = 0; job->source.kind == ENDPOINT_PEER && i < globs->count; i++) {
        const char *glob = globs->items[i];
        if (*glob == '/' || strncmp(glob, "./", 2) == 0 || strstr(glob, "**") || strchr(glob, '?'))
            return FEATURE_PATH_GLOBS;
    }
    return 0;
}

static unsigned needs_of_options(const struct job *job)
{
    const struct msg_copy_options *options = &job->request.options;
    bool filters = options->rules.count || options->one_file_system;
    bool needed = options->update || options->keep_both || options->owners || options->acls ||
                  (filters && job->source.kind == ENDPOINT_PEER);
    bool several = job->source.kind == ENDPOINT_PEER && job->request.sources.count > 1;
    return (needed ? FEATURE_COPY_OPTIONS : 0) | (options->verify ? FEATURE_VERIFY : 0) |
           (several ? FEATURE_SOURCES : 0);
}

struct session *session_open(struct job *job, uint64_t id, struct error *error)
{
    struct session *session = memory_zeroed(sizeof *session);
    session->id = id;
    session->job = job;
    session->share.root = -1;
    stream_set_init(&session->stream_set);
    if (!start(session, error)) {
        session_free(session);
        return NULL;
    }
    session->needs = needs_of(job) | needs_of_options(job);
    if (job->source.kind == ENDPOINT_PEER && job->request.paths.count)
        session->needs |= FEATURE_PATHS;
    if (job->request.options.mirror)
        session->needs |= FEATURE_SURVEY;
    if (job->request.options.mirror && session->trash)
        trash_protect(session->trash);
    features_offer(session->needs, &session->terms, &session->arena);
    session->terms.mac = disk_is_mac();
    if (session->receiver) {
        session->terms.direct = session->terms.alone = true;
        session->terms.slots = context_open_files_max();
        session->terms.folder = folder_identity(session->receiver->dest.root);
        session->terms.empty = !survey_server_has_work(&session->receiver->dest);
    }
    return session;
}

bool session_agree(struct session *session, const struct msg_terms *theirs, struct error *error)
{
    if (!features_check_theirs(theirs, session->needs, session->job->request.peer, error))
        return false;
    session->compresses =
        features_of(theirs) & FEATURE_ZSTD && session->job->action != ACTION_BENCH;
    if (session->take_terms) {
        session->take_terms(session, theirs);
    } else if (session->sender) {
        sender_agree(session->sender, theirs);
    } else {
        session->receiver->dest.can_recheck = features_of(theirs) & FEATURE_RECHECK;
        session->receiver->dest.source_is_mac = theirs->mac;
        session->receiver->dest.keeps_sidecars = theirs->mac && !disk_is_mac();
    }
    return true;
}

void session_close(struct session *session)
{
    stream_set_close(&session->stream_set);
    if (session->sender)
        sender_free(session->sender);
    if (session->receiver)
        receiver_free(session->receiver);
    if (session->trash)
        trash_free(session->trash);
    if (session->share.root >= 0) {
        struct folder folder;
        folder_init(&folder, session->share.root);
        if (!session->job->request.dry_run)
            folder_remove_made(&folder, session->share.rest, session->made);
        folder_free(&folder);
        close(session->share.root);
    }
    share_sources_free(&session->sources);
    session->share.root = -1;
    session->trash = NULL;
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
    const struct msg_job_request *request = &session->job->request;
    struct compression_options options = {level_parse(request->options.compress),
                                          session->job->destination.kind == ENDPOINT_PEER};
    if (session->compresses)
        compression_start(&stream->compression, &options, stream->stats);
    link_stats_enter(stream->stats);
    if (session->job->accepted)
        stream->takes_limit = &session->job->limit;
    else
        stream->tells_limit = &session->job->limit;
    if (session->pass_on)
        session->pass_on(session, stream);
    else if (session->sender)
        send_loop_run(session->sender, stream);
    else
        recv_loop_run(session->receiver, stream);
    log_debug("a stream ended: %s", stream->error.text);
    stream_settle_waits(stream);
    compression_stop(&stream->compression);
    stream->stats->streams--;
    stream_set_retire_one(&session->stream_set, stream->number);
    stream_set_leave(&session->stream_set, stream);
    job_wake(session->job);
}

bool session_poll(struct session *session, struct error *error)
{
    struct msg_tally tally;
    bool over = session->sender ? sender_poll(session->sender, &tally, error)
                                : receiver_poll(session->receiver, &tally, error);
    job_set_tally(session->job, &tally);
    return over;
}

bool session_accept_finish(struct session *session)
{
    struct msg_tally tally;
    bool finished = session->sender && sender_accept_finish(session->sender, &tally);
    if (finished)
        job_set_tally(session->job, &tally);
    return finished;
}

void session_note_silence(struct session *session, bool silent)
{
    if (session->receiver)
        session->receiver->dest.owner.silent = silent;
}
