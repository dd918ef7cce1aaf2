/* `wait`, `pause`, `resume`, `cancel` and `run`: the commands that name one job. */
#include <string.h>

#include "cli/report.h"
#include "lib/base/clock.h"
#include "lib/base/text.h"

#define STORE_CALL_MS 45000 /* for a call that waits for the disk */
#define AGAIN_MS 50
#define JOB_DETAILS                                                                              \
    "JOB is an id from `fourwire jobs`, enough of its start to tell it from the others, or the " \
    "name of a [job] in the config. "

static bool call_about_job(struct invocation *self, const struct method *method, void *reply)
{
    struct ipc_caller caller;
    struct msg_job_id typed = {self->arguments.items[0]};
    if (!*typed.id || strlen(typed.id) > LIMIT_WORD)
        return error_set(&self->error, FAULT_USAGE,
                         "'%.100s' is not a job's id or name; see `fourwire jobs`", typed.id);
    if (!command_caller(self, &caller))
        return false;
    caller.timeout_ms = STORE_CALL_MS;
    /* Transfer says so only for a moment after its start. */
    while (!ipc_call(&caller, method, &typed, reply)) {
        if (self->error.cause != CAUSE_WOULD_BLOCK)
            return false;
        self->error = (struct error){0};
        clock_sleep_ms(AGAIN_MS);
    }
    return true;
}

/* Says "VERB ID. REMARK" */
static bool order(struct invocation *self, const struct method *method, const char *verb,
                  const char *remark)
{
    struct msg_job_id found;
    if (!call_about_job(self, method, &found))
        return false;
    if (self->json)
        command_print_json(
            self, json_pack("{sbss}", "ok", true, "id", text_escape(&self->arena, found.id)));
    else
        printf("%s %s. %s\n", verb, text_printable(&self->arena, found.id), remark);
    return true;
}

static bool run_wait(struct invocation *self)
{
    struct msg_job_report report;
    return call_about_job(self, &method_transfer_report, &report) &&
           report_run(self, &report.request, -1, NULL, command_flag(self, "quiet"));
}

static bool run_pause(struct invocation *self)
{
    return order(self, &method_transfer_pause, "Paused", "`fourwire resume` lets it go on.");
}

static bool run_resume(struct invocation *self)
{
    return order(self, &method_transfer_resume, "Resumed", "`fourwire wait` follows it.");
}

static bool run_cancel(struct invocation *self)
{
    return order(self, &method_transfer_cancel, "Cancelled",
                 "`fourwire resume`, or the command that started it, goes on from there.");
}

static bool run_run(struct invocation *self)
{
    struct msg_job_id started;
    if (!command_flag(self, "wait"))
        return order(self, &method_transfer_run, "Started", "`fourwire wait` follows it.");
    if (!call_about_job(self, &method_transfer_run, &started))
        return false;
    self->arguments.items[0] = started.id;
    return run_wait(self);
}

const struct command command_wait = {
    .name = "wait",
    .arguments = "JOB",
    .summary = "Follow a job to its end, and exit with its code",
    .details = JOB_DETAILS
    "Of a job that has ended, it shows the outcome and the errors. Ctrl-C stops only the waiting.",
    .least = 1,
    .most = 1,
    .options =
        (const struct command_option[]){
            {.name = "quiet", .letter = 'q', .help = "Show only errors and warnings"}, {0}},
    .run = run_wait,
};

const struct command command_pause = {
    .name = "pause",
    .arguments = "JOB",
    .summary = "Stop a job until `resume`",
    .details = JOB_DETAILS
    "A [job] that is paused starts no runs. A job is paused on the node that began it.",
    .least = 1,
    .most = 1,
    .run = run_pause,
};

const struct command command_resume = {
    .name = "resume",
    .arguments = "JOB",
    .summary = "Let a paused job go on, or try a failed one again",
    .details = JOB_DETAILS "A job that failed or was cancelled goes on as a detached one.",
    .least = 1,
    .most = 1,
    .run = run_resume,
};

const struct command command_cancel = {
    .name = "cancel",
    .arguments = "JOB",
    .summary = "Stop a job; it can be resumed",
    .details = JOB_DETAILS "Either end may cancel a job.",
    .least = 1,
    .most = 1,
    .run = run_cancel,
};

const struct command command_run = {
    .name = "run",
    .arguments = "NAME",
    .summary = "Start a run of a [job] in the config now",
    .details = "If a run of that job is under way, the new one follows it.",
    .examples = "fourwire run photos --wait",
    .least = 1,
    .most = 1,
    .options =
        (const struct command_option[]){
            {.name = "wait", .letter = 'w', .help = "Follow the run, as `fourwire wait` does"},
            {.name = "quiet", .letter = 'q', .help = "With --wait, show only errors and warnings"},
            {0}},
    .run = run_run,
};
