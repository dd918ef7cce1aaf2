#include "cli/report.h"

#include <string.h>
#include <unistd.h>

#include "cli/job.h"
#include "cli/progress.h"
#include "cli/summary.h"
#include "cli/terminal.h"
#include "lib/base/text.h"
#include "proto/jsonform.h"

#define REDRAW_SECONDS 0.09
#define JSON_PROGRESS_SECONDS 0.25
#define ERASE_TO_END "\033[K"

struct report {
    struct invocation *invocation;
    bool quiet, drawn, waiting;
    struct progress progress;
    double shown_at;
    json_t *errors;
    struct arena scratch;
};

static void erase_bar(struct report *report)
{
    if (report->drawn)
        fputs("\r" ERASE_TO_END, stderr);
    report->drawn = false;
}

static void keep_error(json_t *errors, const char *path, const char *reason)
{
    json_array_append_new(errors, json_pack("{soso}", "path", jsonform_string(path), "reason",
                                            jsonform_string(reason)));
}

static void print_json_note(struct report *report, const struct msg_job_note *note)
{
    json_t *line = json_pack("{soso}", "event", jsonform_string(note->kind), "path",
                             jsonform_string(note->path));
    if (strcmp(note->kind, "plan") == 0)
        json_object_update_new(line, json_pack("{sosI}", "type", jsonform_string(note->type),
                                               "size", (json_int_t)note->size));
    else
        json_object_set_new(line, "reason", jsonform_string(note->reason));
    command_print_json(report->invocation, line);
}

static void print_note(struct report *report, const struct msg_job_note *note)
{
    erase_bar(report);
    if (strcmp(note->kind, "plan") == 0) {
        bool file = strcmp(note->type, "file") == 0;
        fprintf(report->invocation->out, "%10s  %s\n",
                file ? text_bytes(note->size).text : text_printable(&report->scratch, note->type),
                text_printable(&report->scratch, note->path));
        return;
    }
    command_warn("%s%s%s%s", strcmp(note->kind, "warning") == 0 ? "warning: " : "", note->path,
                 *note->path ? ": " : "", note->reason);
}

static void on_note(void *context, const struct msg_job_note *note)
{
    struct report *report = context;
    bool restart = strcmp(note->kind, "restart") == 0;
    if (restart)
        json_array_clear(report->errors);
    if (strcmp(note->kind, "error") == 0 && json_array_size(report->errors) < REPORT_ERRORS_MAX)
        keep_error(report->errors, note->path, note->reason);
    if (report->quiet && (restart || strcmp(note->kind, "route") == 0))
        return;
    (report->invocation->json ? print_json_note : print_note)(report, note);
    arena_reset(&report->scratch);
}

static void print_json_progress(struct report *report, const struct msg_job *job)
{
    json_t *line =
        json_pack("{sssI}", "event", "progress", "rate", (json_int_t)report->progress.rate);
    json_object_update_new(line, jsonform_encode(schema_job(), job, false));
    command_print_json(report->invocation, line);
}

static void on_progress(void *context, const struct msg_job *job)
{
    struct report *report = context;
    bool json = report->invocation->json, waiting = strcmp(job->state, "waiting") == 0;
    bool begins_to_wait = waiting && !report->waiting;
    report->waiting = waiting;
    progress_observe(&report->progress, job);
    bool due = job->seconds - report->shown_at >= (json ? JSON_PROGRESS_SECONDS : REDRAW_SECONDS);
    if (report->quiet || !(due || begins_to_wait))
        return;
    report->shown_at = job->seconds;
    if (json) {
        print_json_progress(report, job);
    } else if (terminal_can_redraw(STDERR_FILENO)) {
        fprintf(stderr, "\r%s" ERASE_TO_END,
                progress_line(job, report->progress.rate, terminal_columns(STDERR_FILENO),
                              &report->scratch));
        report->drawn = true;
    } else if (begins_to_wait) {
        command_warn("waiting: %s", job->reason);
    }
    arena_reset(&report->scratch);
}

/* Why the job as a whole stopped, or "". */
static const char *stop_reason(const struct msg_job_request *request, const struct msg_job *job,
                               struct arena *arena)
{
    if (!job->fault)
        return "";
    if (strcmp(job->state, "cancelled") != 0)
        return job->reason;
    const char *reason = *job->reason ? job->reason : "cancelled";
    if (request->pipe || request->dry_run)
        return reason;
    return arena_format(arena, "%s; run the same command again to resume", reason);
}

static void finish(struct report *report, const struct msg_job_request *request,
                   const struct msg_job *job)
{
    struct invocation *self = report->invocation;
    const char *reason = stop_reason(request, job, &self->arena);
    if (*reason && !(self->json && self->out == stderr))
        command_warn("%s", reason);
    if (self->json) {
        if (*reason)
            keep_error(report->errors, "", reason);
        command_print_json(self, summary_json(job, json_incref(report->errors)));
    } else if (!report->quiet) {
        fputs(summary_text(request, job, &self->arena), self->out);
        if (job->fault == FAULT_UNREACHABLE || job->fault == FAULT_UNTRUSTED)
            command_warn("`fourwire doctor %s` looks for the cause", request->peer);
    }
}

bool report_run(struct invocation *self, struct msg_job_request *request, int pipe, bool quiet)
{
    struct report report = {.invocation = self, .quiet = quiet, .errors = json_array()};
    struct msg_job job;
    bool started =
        job_run(self, request, pipe, &(struct job_watcher){on_note, on_progress, &report}, &job);
    erase_bar(&report);
    if (started)
        finish(&report, request, &job);
    json_decref(report.errors);
    arena_free(&report.scratch);
    return started && (!job.fault || command_exit(self, (enum fault)job.fault));
}

void report_explain(struct invocation *self, json_t *failure)
{
    struct msg_job job;
    schema_clear(schema_job(), &job);
    job.fault = FAULT_FAILED;
    json_t *errors = json_array();
    keep_error(errors, "", self->error.text);
    json_object_update_new(failure, summary_json(&job, errors));
}
