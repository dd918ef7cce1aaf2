#include "cli/summary.h"

#include <inttypes.h>
#include <string.h>

#include "cli/units.h"
#include "lib/base/text.h"
#include "proto/jsonform.h"

/* Below this, set-up is most of a job's time, so a rate or a bottleneck would mislead. */
#define RATE_BYTES_LEAST (1 << 20)

static const char *limit_phrase(const struct msg_job_wire *wire, struct arena *arena)
{
    const char *limited_by = wire->limited_by;
    if (strcmp(limited_by, "limit") == 0)
        return ", limited by --limit";
    if (!*limited_by || wire->bytes < RATE_BYTES_LEAST)
        return "";
    return arena_format(arena, ", limited by the %s",
                        strcmp(limited_by, "cpu") == 0 ? "CPU" : limited_by);
}

static char *wire_line(const struct msg_job_wire *wire, struct arena *arena)
{
    return text_printable(arena,
                          arena_format(arena, "  %s (%s, %s, %s): %s%s", wire->link,
                                       wire->interface, wire->tls ? "TLS" : "plain",
                                       units_count(arena, wire->streams, "stream"),
                                       text_bytes(wire->bytes).text, limit_phrase(wire, arena)));
}

static char *what_was_done(const struct msg_job_request *request, const struct msg_job *job,
                           struct arena *arena)
{
    bool sending = strcmp(request->action, "get") != 0;
    const char *peer = arena_format(arena, "%s %s", sending ? "to" : "from", job->peer);
    const char *files = units_count(arena, job->files, "file");
    struct text_short size = text_bytes(job->bytes);
    if (job->fault && *job->reason)
        return arena_format(arena, "Stopped with %s of %s%s done", text_bytes(job->bytes_done).text,
                            size.text, job->counted ? "" : " or more");
    if (!job->fault && job->files && job->skipped == job->files)
        return arena_format(arena, "Nothing to %s: %s (%s) already %s", request->action, files,
                            size.text, sending ? "there" : "here");
    const char *verb = request->dry_run ? "Dry run of"
                       : job->fault     ? "Not complete:"
                       : sending        ? "Sent"
                                        : "Got";
    char *text = arena_format(arena, "%s %s (%s) %s", verb, files, size.text, peer);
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

char *summary_text(const struct msg_job_request *request, const struct msg_job *job,
                   struct arena *arena)
{
    if (job->fault && !job->bytes_done && (*job->reason || !job->files))
        return arena_text(arena, "");
    char *text = what_was_done(request, job, arena);
    if (job->failed)
        text = arena_format(arena, "%s; %" PRIu64 " %s", text, job->failed,
                            request->dry_run ? "would fail" : "FAILED");
    text = arena_format(arena, "%s\n", text_printable(arena, text));
    for (size_t i = 0; !request->dry_run && i < job->routes.count; i++)
        text = arena_format(arena, "%s%s\n", text, wire_line(&job->routes.items[i], arena));
    return text;
}

static json_t *text_or_null(const char *text)
{
    return *text ? jsonform_string(text) : json_null();
}

json_t *summary_json(const struct msg_job *job, json_t *errors)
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
    return json_pack("{sb sI sI sI sf so so so sI sI so}", "ok", !job->fault, "files",
                     (json_int_t)job->files, "bytes", (json_int_t)job->bytes, "wire_bytes",
                     (json_int_t)job->wire_bytes, "seconds", job->seconds, "routes", routes,
                     "errors", errors, "id", text_or_null(job->id), "skipped",
                     (json_int_t)job->skipped, "failed", (json_int_t)job->failed, "limited_by",
                     text_or_null(busiest ? busiest->limited_by : ""));
}
