#include "services/transfer/queue/job_settings.h"

#include <string.h>

#include "lib/node/ends.h"
#include "lib/node/peers.h"
#include "proto/digest.h"
#include "proto/job.h"

static bool is_here(const char *end)
{
    return *end == '/';
}

static bool find_label(const struct home *home, const char **peer, struct arena *arena,
                       struct error *error)
{
    struct peers peers;
    if (!**peer)
        return true;
    if (!peers_load(home, &peers, arena, error))
        return false;
    const struct msg_peer *found = peers_by_name(&peers, *peer);
    if (!found)
        return peers_unknown(&peers, *peer, error);
    *peer = found->name;
    return true;
}

/* Else a name that is no peer's would be taken for a path in the working folder. */
static bool check_peer_of(const struct home *home, const char *end, struct arena *arena,
                          struct error *error)
{
    const char *peer = is_here(end) ? "" : arena_copy(arena, end, strcspn(end, ":"));
    return find_label(home, &peer, arena, error);
}

static bool is_set(const struct jobconfig *job, const char *name)
{
    for (size_t i = 0; i < job->copy_count; i++) {
        if (strcmp(job->copy[i].name, name) == 0)
            return true;
    }
    return false;
}

bool job_settings_request(const struct context *ctx, const struct config *config,
                          const struct jobconfig *job, struct strings paths,
                          struct msg_job_request *out, struct arena *arena, struct error *error)
{
    struct ends ends = {ctx->home, job->from, job->to, .fetching = !is_here(job->from.items[0])};
    schema_clear(schema_job_request(), out);
    if (!check_peer_of(ctx->home, job->from.items[0], arena, error) ||
        !check_peer_of(ctx->home, job->to, arena, error) || !ends_read(&ends, out, arena, error) ||
        !find_label(ctx->home, &out->peer, arena, error) ||
        !copy_settings_apply(job->copy, job->copy_count, "/", out, arena, error))
        return false;
    /* Sending a change to a file means replacing it. */
    if (job->watch && !out->options.keep_both && !is_set(job, "overwrite"))
        out->overwrite = true;
    out->mode = 0666 & ~ctx->umask;
    out->retry = job->has_retry ? job->retry : config->retry;
    out->streams = job->streams;
    /* A job with a list of its own keeps to it, and a receipt lists the whole source. */
    if (paths.count && !out->paths.count) {
        out->paths = paths;
        out->paths_may_vanish = true;
    } else {
        out->receipt = job->receipt;
        out->receipt_sha256 = job->receipt_sha256;
    }
    return true;
}

struct msg_job_request job_settings_outline(const struct jobconfig *job, struct arena *arena)
{
    const char *from = job->from.items[0];
    bool fetches = !is_here(from) && is_here(job->to);
    const char *far = fetches ? from : job->to;
    size_t name = is_here(far) ? 0 : strcspn(far, ":");
    struct msg_job_request outline;
    schema_clear(schema_job_request(), &outline);
    outline.action = job_action_name(fetches ? ACTION_GET : ACTION_SEND);
    outline.peer = arena_copy(arena, far, name);
    outline.remote =
        arena_copy(arena, far + name + (name != 0), strnlen(far + name + (name != 0), LIMIT_PATH));
    if (is_here(from))
        outline.local = job->from;
    return outline;
}

struct digest job_settings_ends_digest(const struct jobconfig *job)
{
    struct buffer ends = {0};
    buffer_add(&ends, job->to, strlen(job->to) + 1);
    for (size_t i = 0; i < job->from.count; i++)
        buffer_add(&ends, job->from.items[i], strlen(job->from.items[i]) + 1);
    struct digest digest = digest_of(ends.data, ends.size);
    buffer_free(&ends);
    return digest;
}

bool job_settings_copy_alike(const struct jobconfig *a, const struct jobconfig *b)
{
    bool alike = digest_equal(job_settings_ends_digest(a), job_settings_ends_digest(b)) &&
                 a->copy_count == b->copy_count;
    for (size_t i = 0; alike && i < a->copy_count; i++)
        alike = strcmp(a->copy[i].name, b->copy[i].name) == 0 &&
                strcmp(a->copy[i].value, b->copy[i].value) == 0;
    return alike;
}
