#include "cli/summary.h"

#include <inttypes.h>
#include <libgen.h>
#include <string.h>

#include "cli/units.h"
#include "lib/base/text.h"
#include "proto/job.h"
#include "proto/jsonform.h"

/* Below this, set-up is most of a job's time, so a rate or a bottleneck would mislead. */
#define RATE_BYTES_LEAST (1 << 20)
/* A saving is told of if it is this large, and at least this part of what crossed the wire. */
#define SAVED_BYTES_LEAST (64 << 10)
#define SAVED_PART_LEAST 20

static const char *limit_phrase(const struct msg_job_wire *wire, struct arena *arena)
{
    const char *limited_by = wire->limited_by;
    if (job_bottleneck(limited_by) == BOTTLENECK_LIMIT)
        return ", limited by --limit";
    if (!*limited_by || wire->bytes < RATE_BYTES_LEAST)
        return "";
    return arena_format(arena, ", limited by the %s",
                        job_bottleneck(limited_by) == BOTTLENECK_CPU ? "CPU" : limited_by);
}

static char *wire_line(const struct msg_job_wire *wire, struct arena *arena)
{
    if (strcmp(wire->kind, JOB_WIRE_LOCAL) == 0)
        return arena_format(arena, "  on this machine: %s%s", text_bytes(wire->bytes).text,
                            limit_phrase(wire, arena));
    return text_printable(arena,
                          arena_format(arena, "  %s (%s, %s, %s): %s%s", wire->link,
                                       wire->interface, wire->tls ? "TLS" : "plain",
                                       units_count(arena, wire->streams, "stream"),
                                       text_bytes(wire->bytes).text, limit_phrase(wire, arena)));
}

/* "" if there are several, or may be. */
static const char *only_source(const struct msg_job_request *request)
{
    struct strings remote = request->sources;
    if (remote.count)
        return remote.count == 1 && !strpbrk(remote.items[0], "*?[") ? remote.items[0] : "";
    return job_action(request->action) == ACTION_GET ? request->remote
           : request->pipe                           ? request->name
           : request->local.count == 1               ? request->local.items[0]
                                                     : "";
}

/* The copy of the one source, or the folder that holds those of several; "" if it is not known. */
static const char *destination_of(const struct msg_job_request *request, const struct msg_job *job,
                                  struct arena *arena)
{
    const char *source = only_source(request);
    char *name = basename(arena_text(arena, source));
    int length = (int)strlen(job->destination);
    if (!length || strcmp(name, ".") == 0)
        return job->destination;
    if (length > 1 && strcmp(job->destination + length - 2, "/.") == 0)
        length--;
    length -= job->destination[length - 1] == '/';
    return arena_format(arena, "%.*s/%s", length, job->destination, name);
}

static char *what_was_done(const struct msg_job_request *request, const struct msg_job *job,
                           struct arena *arena)
{
    bool sending = job_action(request->action) != ACTION_GET;
    const char *destination = destination_of(request, job, arena);
    const char *where = arena_format(arena, "%s%s%s", job->peer,
                                     !*destination || !*job->peer ? ""
                                     : sending                    ? ", "
                                                                  : " to ",
                                     destination);
    if (job->fault && *job->reason)
        return arena_format(arena, "Stopped with %s of %s%s done", text_bytes(job->bytes_done).text,
                            text_bytes(job->bytes).text, job->counted ? "" : " or more");
    if (!job->fault && job->files && job->skipped == job->files)
        return arena_format(arena, "Nothing to %s: %s (%s) already %s (%s)", request->action,
                            units_count(arena, job->files, "file"), text_bytes(job->bytes).text,
                            sending ? "there" : "here", sending ? where : destination);
    const char *verb = request->dry_run ? "Dry run of"
                       : job->fault     ? "Not complete:"
                       : sending        ? "Sent"
                                        : "Got";
    /* In a get the figures are the peer's word, so they may not add up. */
    uint64_t files = job->files > job->skipped ? job->files - job->skipped : 0;
    uint64_t bytes = job->bytes > job->skipped_bytes ? job->bytes - job->skipped_bytes : 0;
    char *text = arena_format(arena, "%s %s (%s) %s %s", verb, units_count(arena, files, "file"),
                              text_bytes(bytes).text, sending ? "to" : "from", where);
    if (!request->dry_run)
        text = arena_format(arena, "%s in %s", text, text_duration(job->seconds).text);
    if (job->wire_bytes >= RATE_BYTES_LEAST && job->seconds > 0 && !request->dry_run)
        text = arena_format(arena, "%s, %s/s", text,
                            text_bytes((uint64_t)((double)job->wire_bytes / job->seconds)).text);
    if (job->skipped)
        text = arena_format(arena, "%s; %" PRIu64 " already %s", text, job->skipped,
                            sending ? "there" : "here");
    return text;
}

static const char *saving_line(uint64_t saved, const char *by, const struct msg_job *job,
                               struct arena *arena)
{
    if (saved < SAVED_BYTES_LEAST || saved < job->wire_bytes / SAVED_PART_LEAST)
        return "";
    return arena_format(arena, "  %s saved %s\n", by, text_bytes(saved).text);
}

char *summary_text(const struct msg_job_request *request, const struct msg_job *job,
                   struct arena *arena)
{
    if (job->fault && !job->bytes_done && (*job->reason || !job->files))
        return arena_text(arena, "");
    char *text = what_was_done(request, job, arena);
    if (job->moved)
        text = arena_format(arena, "%s; %" PRIu64 " %smoved", text, job->moved,
                            request->dry_run ? "would be " : "");
    if (job->removed)
        text = arena_format(arena, "%s; %" PRIu64 " %s to the trash", text, job->removed,
                            request->dry_run ? "would go" : "removed");
    if (job->failed)
        text = arena_format(arena, "%s; %" PRIu64 " %s", text, job->failed,
                            request->dry_run ? "would fail" : "FAILED");
    text = arena_format(arena, "%s\n", text_printable(arena, text));
    for (size_t i = 0; !request->dry_run && i < job->routes.count; i++)
        text = arena_format(arena, "%s%s\n", text, wire_line(&job->routes.items[i], arena));
    if (request->dry_run)
        return text;
    return arena_format(arena, "%s%s%s", text,
                        saving_line(job->saved_by_deltas, "deltas", job, arena),
                        saving_line(job->saved_by_compression, "compression", job, arena));
}

static json_t *text_or_null(const char *text)
{
    return *text ? jsonform_string(text) : json_null();
}

json_t *summary_job_json(const struct msg_job *job)
{
    json_t *json = jsonform_encode(schema_job(), job, false);
    json_object_set_new(json, "cause",
                        text_or_null(job->fault ? error_cause_name(job->cause) : ""));
    return json;
}

json_t *summary_json(const struct msg_job_request *request, const struct msg_job *job,
                     json_t *errors)
{
    json_t *routes = json_array();
    const struct msg_job_wire *busiest = NULL;
    for (size_t i = 0; i < job->routes.count; i++) {
        const struct msg_job_wire *wire = &job->routes.items[i];
        json_t *route = jsonform_encode(schema_job_wire(), wire, false);
        json_object_del(route, "active");
        json_array_append_new(routes, route);
        if (!busiest || wire->bytes > busiest->bytes)
            busiest = wire;
    }
    /* That of what stopped the job, which is listed last, or else that of the first file. */
    json_t *main_error =
        json_array_get(errors, job->fault && *job->reason ? json_array_size(errors) - 1 : 0);
    json_t *cause = job->fault ? json_object_get(main_error, "cause") : NULL;
    struct arena arena = {0};
    json_t *destination = text_or_null(request ? destination_of(request, job, &arena) : "");
    arena_free(&arena);
    json_t *json =
        json_pack("{sb sI sI sI sf so so so sI sI so sI so sO?}", "ok", !job->fault, "files",
                  (json_int_t)job->files, "bytes", (json_int_t)job->bytes, "wire_bytes",
                  (json_int_t)job->wire_bytes, "seconds", job->seconds, "routes", routes, "errors",
                  errors, "id", text_or_null(job->id), "skipped", (json_int_t)job->skipped,
                  "failed", (json_int_t)job->failed, "limited_by",
                  text_or_null(busiest ? busiest->limited_by : ""), "skipped_bytes",
                  (json_int_t)job->skipped_bytes, "destination", destination, "cause", cause);
    json_object_set_new(json, "removed", json_integer((json_int_t)job->removed));
    json_object_set_new(json, "moved", json_integer((json_int_t)job->moved));
    json_object_set_new(json, "saved_by_compression",
                        json_integer((json_int_t)job->saved_by_compression));
    json_object_set_new(json, "saved_by_deltas", json_integer((json_int_t)job->saved_by_deltas));
    return json;
}
