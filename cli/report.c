#include "cli/report.h"

#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "cli/job_client.h"
#include "cli/offload_summary.h"
#include "cli/progress.h"
#include "cli/summary.h"
#include "lib/base/text.h"
#include "proto/job.h"
#include "proto/jsonform.h"

#define REDRAW_SECONDS 0.09
#define JSON_PROGRESS_SECONDS 0.25
#define USUAL_COLUMNS 80
#define ERASE_TO_END "\033[K"

struct report {
    struct invocation *invocation;
    const struct msg_job_request *request;
    struct pipe_command *command;
    bool quiet, drawn, waiting;
    char reason[ERROR_TEXT_MAX]; /* for waiting, as last printed on a line of its own */
    struct progress progress;
    double shown_at;
    json_t *errors;
    struct arena scratch;
};

static bool terminal_can_redraw(int fd)
{
    const char *kind = getenv("TERM");
    if (!isatty(fd) || (kind && strcmp(kind, "dumb") == 0))
        return false;
    /* A job in the background would draw over the shell's prompt. */
    pid_t foreground = tcgetpgrp(fd);
    return foreground <= 0 || foreground == getpgrp();
}

static size_t terminal_columns(int fd)
{
    struct winsize size;
    return ioctl(fd, TIOCGWINSZ, &size) == 0 && size.ws_col ? size.ws_col : USUAL_COLUMNS;
}

static void erase_bar(struct report *report)
{
    if (report->drawn)
        fputs("\r" ERASE_TO_END, stderr);
    report->drawn = false;
}

static void keep_error(json_t *errors, const char *path, const char *reason, uint64_t cause)
{
    json_array_append_new(errors,
                          json_pack("{sososs}", "path", jsonform_string(path), "reason",
                                    jsonform_string(reason), "cause", error_cause_name(cause)));
}

static bool is_change(const struct msg_job_note *note)
{
    return job_note_kind(note->kind) == NOTE_PLAN || job_note_kind(note->kind) == NOTE_CHANGE;
}

static void print_change(struct report *report, const struct msg_job_note *note)
{
    struct arena *arena = &report->scratch;
    bool copies = strcmp(note->action, "move") != 0 && strcmp(note->action, "remove") != 0;
    const char *what = !copies ? note->action
                       : job_note_type(note->type) == NOTE_FILE
                           ? arena_text(arena, text_bytes(note->size).text)
                           : note->type;
    const char *why = *note->from     ? arena_format(arena, "  (from %s)", note->from)
                      : *note->reason ? arena_format(arena, "  (%s)", note->reason)
                                      : "";
    fprintf(report->invocation->out, "%s\n",
            text_printable(arena, arena_format(arena, "%10s  %s%s", what, note->path, why)));
}

static void print_json_note(struct report *report, const struct msg_job_note *note)
{
    json_t *line = json_pack("{soso}", "event", jsonform_string(note->kind), "path",
                             jsonform_string(note->path));
    if (job_note_kind(note->kind) == NOTE_ERROR)
        json_object_set_new(line, "cause", json_string(error_cause_name(note->cause)));
    if (is_change(note))
        json_object_update_new(
            line, json_pack("{so sI so so*}", "type", jsonform_string(note->type), "size",
                            (json_int_t)note->size, "action", jsonform_string(note->action), "from",
                            *note->from ? jsonform_string(note->from) : NULL));
    json_object_set_new(line, "reason", jsonform_string(note->reason));
    if (*note->type && offload_summary_applies(report->request))
        json_object_set_new(line, "type", jsonform_string(note->type));
    command_print_json(report->invocation, line);
}

static void print_note(struct report *report, const struct msg_job_note *note)
{
    erase_bar(report);
    if (offload_summary_applies(report->request) &&
        offload_summary_print_note(note, report->invocation->out, &report->scratch))
        return;
    if (is_change(note)) {
        print_change(report, note);
        return;
    }
    command_warn("%s%s%s%s", job_note_kind(note->kind) == NOTE_WARNING ? "warning: " : "",
                 note->path, *note->path ? ": " : "", note->reason);
}

/* NULL or "" if that end is here. */
static const char *peer_at(const struct msg_job_request *request, bool destination)
{
    if (job_action(request->action) == ACTION_SEND)
        return destination ? request->peer : request->from_peer;
    return destination ? NULL : request->peer;
}

static void on_note(void *context, const struct msg_job_note *given)
{
    struct report *report = context;
    struct msg_job_note note = *given;
    enum note_kind kind = job_note_kind(note.kind);
    if (kind == NOTE_RESTART)
        json_array_clear(report->errors);
    if (kind == NOTE_ERROR) {
        const char *peer = peer_at(report->request, note.at_destination);
        if (!offload_summary_applies(report->request))
            note.reason = arena_format(&report->scratch, "on %s: %s",
                                       peer && *peer ? peer : "this machine", note.reason);
        if (json_array_size(report->errors) < REPORT_ERRORS_MAX)
            keep_error(report->errors, note.path, note.reason, note.cause);
    }
    if (!report->quiet || (kind != NOTE_RESTART && kind != NOTE_ROUTE))
        (report->invocation->json ? print_json_note : print_note)(report, &note);
    arena_reset(&report->scratch);
}

static void print_json_progress(struct report *report, const struct msg_job *job)
{
    json_t *line =
        json_pack("{sssI}", "event", "progress", "rate", (json_int_t)report->progress.rate);
    json_object_update_new(line, summary_job_json(job));
    command_print_json(report->invocation, line);
}

static void on_progress(void *context, const struct msg_job *job)
{
    struct report *report = context;
    bool json = report->invocation->json, waiting = job_state(job->state) == JOB_WAITING;
    bool begins_to_wait = waiting && !report->waiting;
    report->waiting = waiting;
    struct msg_job moved = *job;
    if (offload_summary_applies(report->request))
        moved.wire_bytes = job->bytes_done;
    progress_observe(&report->progress, &moved);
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
    } else if (begins_to_wait && strcmp(report->reason, job->reason) != 0) {
        text_copy(report->reason, sizeof report->reason, job->reason);
        command_warn("waiting: %s", job->reason);
    }
    arena_reset(&report->scratch);
}

/* The command starts only once the peer has taken the job. */
static bool check_command(void *context, const struct msg_job *job, struct error *error)
{
    struct report *report = context;
    return !report->command || !job->routes.count || pipe_command_poll(report->command, error);
}

/* Why the job as a whole stopped, or "". */
static const char *stop_reason(const struct msg_job_request *request, const struct msg_job *job,
                               struct arena *arena)
{
    if (!job->fault)
        return "";
    if (job_state(job->state) != JOB_CANCELLED)
        return job->reason;
    const char *reason = *job->reason ? job->reason : "cancelled";
    if (request->pipe || request->dry_run || *job->name)
        return reason;
    if (job->detached)
        return arena_format(arena, "%s; `fourwire resume %s` goes on with it", reason, job->id);
    return arena_format(arena, "%s; run the same command again to resume", reason);
}

static void finish_with_verdict(struct report *report, const struct msg_job *job,
                                const char *reason)
{
    struct invocation *self = report->invocation;
    const char *verdict = offload_summary_verdict(job, reason, &self->arena);
    if (!*verdict)
        command_warn("%s", reason);
    if (self->json) {
        if (*reason)
            keep_error(report->errors, "", reason, job->cause);
        json_t *line = summary_json(NULL, job, json_incref(report->errors));
        json_object_update_new(line, json_pack("{sosI}", "verdict", jsonform_string(verdict),
                                               "copies", (json_int_t)job->copies));
        command_print_json(self, line);
    } else if (*verdict) {
        fprintf(self->out, "%s\n", text_printable(&self->arena, verdict));
    }
}

static void finish(struct report *report, const struct msg_job_request *request,
                   const struct msg_job *job)
{
    struct invocation *self = report->invocation;
    const char *reason = stop_reason(request, job, &self->arena);
    if (offload_summary_applies(request)) {
        finish_with_verdict(report, job, reason);
        return;
    }
    bool hint = !self->json && !report->quiet &&
                (job->fault == FAULT_UNREACHABLE || job->fault == FAULT_UNTRUSTED);
    if (hint && request->from_peer && *request->from_peer)
        command_warn("%s; `fourwire doctor` looks for the cause", reason);
    else if (hint)
        command_warn("%s; `fourwire doctor %s` looks for the cause", reason, request->peer);
    else if (*reason && !(self->json && self->out == stderr))
        command_warn("%s", reason);
    if (self->json) {
        if (*reason)
            keep_error(report->errors, "", reason, job->cause);
        command_print_json(self, summary_json(request, job, json_incref(report->errors)));
    } else if (!report->quiet) {
        fputs(summary_text(request, job, &self->arena), self->out);
    }
}

bool report_run(struct invocation *self, struct msg_job_request *request, int pipe,
                struct pipe_command *command, bool quiet)
{
    struct report report = {.invocation = self,
                            .request = request,
                            .command = command,
                            .quiet = quiet,
                            .errors = json_array()};
    struct msg_job job;
    bool started =
        job_client_run(self, request, pipe,
                       &(struct job_watcher){on_note, on_progress, &report, check_command}, &job);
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
    keep_error(errors, self->failed_path ? self->failed_path : "", self->error.text,
               self->error.cause);
    json_object_update_new(failure, summary_json(NULL, &job, errors));
}
