#include "services/transfer/receiver/survey_server.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/memory.h"
#include "lib/os/disk.h"
#include "lib/os/thread.h"
#include "services/transfer/disk/asked.h"
#include "services/transfer/disk/scan.h"
#include "services/transfer/disk/tree_digest.h"
#include "services/transfer/receiver/mirror.h"

/* A copy with more entries than twice its source's, and these, is not worth reading to its end. */
#define SPARE_ENTRIES 10000
#define RULE_BYTES_MAX ((size_t)4 << 20)
#define EXFAT_TICK 10000000
#define FAT_TICK 2000000000

struct survey_server {
    /* The thread's own. */
    struct survey_view view;
    struct tree_digest tree;
    struct mirror *mirror; /* NULL until its first name */
    uint64_t step;         /* no earlier one may be asked for */
    struct buffer matches; /* of the request in hand */
    struct buffer unread;  /* the names of copies */
    size_t rule_bytes;
    _Atomic uint64_t entries_max;
    atomic_bool foresees;

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t changed;
    pthread_t thread;
    bool started, asked;             /* `asked` until the request has its findings */
    struct msg_frame_survey request; /* the last */
    struct msg_frame_findings findings;
    struct error error; /* has a fault if the request failed, and with it all that follow */
    struct arena request_arena, findings_arena;
};

/* False once the receiver is stopping. */
static bool await_request(struct survey_server *server)
{
    pthread_mutex_lock(&server->lock);
    while (!server->asked && !server->view.stopping)
        pthread_cond_wait(&server->changed, &server->lock);
    pthread_mutex_unlock(&server->lock);
    return !server->view.stopping;
}

/* `error` is NULL if all went well. */
static void post(struct survey_server *server, const struct error *error)
{
    struct survey_view *view = &server->view;
    struct msg_frame_findings *findings = &view->findings;
    findings->folders = (struct blob){server->matches.data, server->matches.size};
    findings->notes.items = (struct msg_job_note *)(void *)view->notes.data;
    findings->notes.count = view->notes.size / sizeof *findings->notes.items;
    findings->wanted = (struct strings){(const char **)(void *)view->wanted.data,
                                        view->wanted.size / sizeof(const char *)};
    pthread_mutex_lock(&server->lock);
    arena_reset(&server->findings_arena);
    schema_copy(schema_frame_findings(), &server->findings, findings, &server->findings_arena);
    if (error)
        server->error = *error;
    server->asked = false;
    pthread_cond_broadcast(&server->changed);
    pthread_mutex_unlock(&server->lock);
    *findings = (struct msg_frame_findings){0};
    server->matches.size = view->notes.size = view->wanted.size = view->bytes = 0;
    arena_reset(&view->arena);
}

static void flush(void *context)
{
    struct survey_server *server = context;
    server->view.findings.more = true;
    post(server, NULL);
    await_request(server);
}

static int enter(void *context, const char *path, const char **leaf)
{
    struct survey_server *server = context;
    return folder_enter(&server->view.folder, path, leaf, &(struct error){0});
}

static enum tree_entry admit(void *context, int folder, const char *name, const char *path,
                             const struct stat *status)
{
    struct survey_server *server = context;
    if (server->view.stopping || server->tree.entries > server->entries_max)
        return TREE_STOP;
    return survey_view_admits(&server->view, folder, name, path, status) ? TREE_COUNTED
                                                                         : TREE_LEFT_OUT;
}

static bool may_reveal(void *context, int folder, const char *name, const char *path)
{
    struct survey_view *view = &((struct survey_server *)context)->view;
    return destination_may_reveal(view->dest, &view->folder, path, folder, name);
}

static void read_copies(struct survey_server *server)
{
    const struct destination *dest = server->view.dest;
    for (const char *name = NULL; (name = scan_next_name(&server->unread, name));) {
        char *location = memory_format("%s/%s", dest->path, name);
        tree_digest_add(&server->tree, name, location, dest->access);
        free(location);
    }
    server->unread.size = 0;
}

static enum folder_match find_root(struct survey_server *server, const char *name)
{
    struct survey_view *view = &server->view;
    struct destination *dest = view->dest;
    struct stat status;
    struct error ignored;
    if (strchr(name, '/') || !access_allows(dest->access, dest->root, name, NULL))
        return FOLDER_DIFFERS;
    if (fstatat(dest->root, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT ? FOLDER_ABSENT : FOLDER_DIFFERS;
    /* A receipt needs every file's name. */
    if (dest->job->manifest || folder_enter_all(&view->folder, name, &ignored) < 0)
        return FOLDER_DIFFERS;
    scan_keep_name(&server->unread, name);
    int64_t tick = dest->volume.native ? 1 : volume_tick(&dest->volume);
    view->findings.tick = (uint64_t)tick;
    view->findings.modeless = server->tree.modeless = tick == EXFAT_TICK || tick == FAT_TICK;
    return FOLDER_DIFFERS;
}

static enum folder_match compare_folder(struct survey_server *server, const char *path,
                                        const struct msg_survey_digest *theirs)
{
    struct tree_folder *folder = tree_digest_find(&server->tree, path);
    if (!folder)
        return server->tree.cut || !strchr(path, '/') ? FOLDER_DIFFERS : FOLDER_ABSENT;
    enum folder_match match = tree_digest_matches(folder->all, theirs->digest) ? FOLDER_SAME
                              : tree_digest_matches(folder->entries, theirs->entries)
                                  ? FOLDER_SAME_ENTRIES
                                  : FOLDER_DIFFERS;
    if (match != FOLDER_DIFFERS)
        server->view.dest->skipped = true;
    if (match == FOLDER_SAME && !strchr(path, '/'))
        server->view.unchanged += folder->sum.files;
    return match;
}

static bool take_path(const struct survey_server *server, struct survey_path *last, uint64_t shared,
                      const char *rest, struct error *error)
{
    if (!survey_path_take(last, shared, rest))
        return error_fail(error, CAUSE_PROTOCOL, "the peer sent a damaged list of paths");
    return asked_allows(server->view.dest->only, last->text, error);
}

static bool take_digests(struct survey_server *server, const struct msg_frame_survey *request,
                         struct error *error)
{
    struct survey_path path = {0};
    for (size_t i = 0; i < request->digests.count; i++) {
        const struct msg_survey_digest *theirs = &request->digests.items[i];
        if (!take_path(server, &path, theirs->shared, theirs->rest, error))
            return false;
        if (request->step <= SURVEY_FOLDERS) {
            uint8_t match = (uint8_t)(request->step == SURVEY_ROOTS
                                          ? find_root(server, path.text)
                                          : compare_folder(server, path.text, theirs));
            buffer_add(&server->matches, &match, 1);
            continue;
        }
        struct mirror_name *name = mirror_plan_find(&server->mirror->plan, path.text);
        if (name) {
            name->has_digest = true;
            name->digest = theirs->digest;
        }
    }
    return true;
}

static bool take_names(struct survey_server *server, const struct msg_frame_survey *request,
                       struct error *error)
{
    struct survey_path path = {0};
    for (size_t i = 0; i < request->names.count; i++) {
        const struct msg_survey_name *name = &request->names.items[i];
        if (!take_path(server, &path, name->shared, name->rest, error) ||
            !mirror_plan_add(&server->mirror->plan, path.text, name, error))
            return false;
    }
    return true;
}

static bool take_rules(struct survey_server *server, const struct msg_frame_survey *request,
                       struct error *error)
{
    for (size_t i = 0; i < request->rules.count; i++) {
        const struct msg_survey_rule *rule = &request->rules.items[i];
        server->rule_bytes += strlen(rule->glob) + strlen(rule->source);
        if (server->rule_bytes > RULE_BYTES_MAX ||
            !exclude_add_rule(&server->view.exclude,
                              &(struct exclude_rule){.glob = rule->glob,
                                                     .anchored = rule->anchored,
                                                     .folders_only = rule->folders_only,
                                                     .source = *rule->source ? rule->source : NULL,
                                                     .include = rule->include,
                                                     .as_rsync = rule->as_rsync,
                                                     .spares_source = rule->spares_source}))
            return error_fail(error, CAUSE_LIMIT, "the job has too many rules");
    }
    return true;
}

/* A mirror's plan comes before its beginning, and that before its end; each happens once. */
static bool is_in_turn(const struct survey_server *server, const struct msg_frame_survey *request)
{
    const struct destination *dest = server->view.dest;
    uint64_t step = request->step;
    uint64_t last = server->step <= SURVEY_PLAN ? SURVEY_PLAN
                    : server->step < SURVEY_END ? SURVEY_BEGIN
                                                : SURVEY_END;
    return dest->root >= 0 && step >= server->step && step <= last &&
           (step <= SURVEY_FOLDERS || (dest->job->request.options.mirror && dest->trash)) &&
           (!request->names.count || step == SURVEY_NAMES || step == SURVEY_PLAN) &&
           (!request->digests.count || step != SURVEY_END) &&
           (!request->rules.count || step <= SURVEY_PLAN);
}

static bool run_step(struct survey_server *server, struct error *error)
{
    const struct msg_frame_survey *request = &server->request;
    uint64_t step = request->step;
    if (!is_in_turn(server, request))
        return error_fail(error, CAUSE_PROTOCOL, "the peer asked for a step out of turn");
    server->step = step == SURVEY_PLAN || step >= SURVEY_BEGIN ? step + 1 : step;
    if (step >= SURVEY_NAMES && !server->mirror)
        server->mirror = mirror_new(&server->view);
    if (!take_rules(server, request, error) || !take_names(server, request, error) ||
        !take_digests(server, request, error))
        return false;
    if (step == SURVEY_PLAN)
        return mirror_prepare(server->mirror, error);
    if (step == SURVEY_BEGIN) {
        bool ok = mirror_begin(server->mirror, error);
        server->foresees = server->view.dest->job->request.dry_run;
        return ok;
    }
    return step != SURVEY_END || mirror_end(server->mirror, error);
}

static void *run(void *argument)
{
    struct survey_server *server = argument;
    struct error error;
    log_job(server->view.dest->job->request.id);
    for (bool ok = true; ok && await_request(server);) {
        uint64_t step = server->request.step;
        ok = run_step(server, &error);
        post(server, ok ? NULL : &error);
        /* The sender is now doing the same at its end. */
        if (ok && step == SURVEY_ROOTS)
            read_copies(server);
        if (ok && step == SURVEY_PLAN)
            mirror_moves_read(&server->mirror->moves, &server->mirror->plan);
    }
    return NULL;
}

struct survey_server *survey_server_new(struct destination *dest)
{
    struct survey_server *server = memory_zeroed(sizeof *server);
    server->view.dest = dest;
    server->entries_max = UINT64_MAX;
    pthread_mutex_init(&server->lock, NULL);
    thread_cond_init(&server->changed);
    return server;
}

static bool start(struct survey_server *server, struct error *error)
{
    struct survey_view *view = &server->view;
    struct destination *dest = view->dest;
    folder_init(&view->folder, dest->root);
    view->folder.check_names = true;
    view->folder.access = dest->access;
    view->has_mac = dest->source_is_mac || disk_is_mac();
    view->flush = flush;
    view->context = server;
    server->tree = (struct tree_digest){.request = &dest->job->request,
                                        .has_mac = view->has_mac,
                                        .source_is_mac = dest->source_is_mac,
                                        .tidies = dest->job->request.options.mirror ||
                                                  destination_has_partials(dest),
                                        .enter = enter,
                                        .admit = admit,
                                        .may_reveal = dest->in_inbox ? may_reveal : NULL,
                                        .context = server};
    server->started = thread_start(&server->thread, "survey", run, server, error);
    return server->started;
}

void survey_server_free(struct survey_server *server)
{
    pthread_mutex_lock(&server->lock);
    server->view.stopping = true;
    pthread_cond_broadcast(&server->changed);
    pthread_mutex_unlock(&server->lock);
    if (server->started) {
        pthread_join(server->thread, NULL);
        folder_free(&server->view.folder);
    }
    if (server->mirror)
        mirror_free(server->mirror);
    tree_digest_free(&server->tree);
    exclude_free(&server->view.exclude);
    buffer_free(&server->view.notes);
    buffer_free(&server->view.wanted);
    buffer_free(&server->matches);
    buffer_free(&server->unread);
    arena_free(&server->view.arena);
    arena_free(&server->request_arena);
    arena_free(&server->findings_arena);
    free(server);
}

static bool end_scan(void *context, int folder, const char *name, const struct stat *status)
{
    (void)context, (void)folder, (void)name, (void)status;
    return false;
}

bool survey_server_has_work(const struct destination *dest)
{
    return dest->root >= 0 && !scan_folder(dest->root, ".", &(struct scan){.visit = end_scan});
}

/* With the lock held. */
static bool accept_request(struct survey_server *server, const struct msg_frame_survey *request,
                           struct error *error)
{
    if (server->started && (request->serial == server->request.serial || server->error.fault))
        return true;
    if (server->asked || request->serial != server->request.serial + 1)
        return error_fail(error, CAUSE_PROTOCOL, "the peer asked for a step out of turn");
    if (!server->started && !start(server, error))
        return false;
    arena_reset(&server->request_arena);
    schema_copy(schema_frame_survey(), &server->request, request, &server->request_arena);
    if (request->step >= SURVEY_FOLDERS)
        server->entries_max = 2 * request->entries + SPARE_ENTRIES;
    server->asked = true;
    pthread_cond_broadcast(&server->changed);
    return true;
}

enum verdict survey_server_answer(struct survey_server *server,
                                  const struct msg_frame_survey *request, struct stream *stream,
                                  int ms, struct error *error)
{
    pthread_mutex_lock(&server->lock);
    bool accepted = accept_request(server, request, error);
    if (accepted && server->asked)
        thread_cond_wait_ms(&server->changed, &server->lock, ms);
    enum verdict verdict = VERDICT_PENDING;
    if (!accepted) {
        /* Not fatal: a stream that has been given up may still be waiting with an old request. */
        verdict = VERDICT_FAILED;
    } else if (server->error.fault) {
        *error = server->error;
        verdict = VERDICT_FATAL;
    } else if (!server->asked && request->serial == server->request.serial) {
        stream_put(stream, FRAME_FINDINGS, &server->findings);
        verdict = VERDICT_DONE;
    }
    pthread_mutex_unlock(&server->lock);
    return verdict;
}

bool survey_server_foresee(struct survey_server *server, const char *path, enum verdict *verdict)
{
    return server->foresees && mirror_foresee(server->mirror, path, verdict);
}
