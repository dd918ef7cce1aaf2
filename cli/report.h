/* What `send` and `get` show while a job runs and when it has ended: for a person, or as JSON. */
#pragma once

#include "cli/command.h"
#include "cli/pipe_command.h"

#define REPORT_ERRORS_MAX 1000 /* kept for the last JSON line; each had a line of its own too */

/* Runs the job, and returns as a command does. `command` feeds the pipe, or is NULL. */
bool report_run(struct invocation *self, struct msg_job_request *request, int pipe,
                struct pipe_command *command, bool quiet);
/* Gives the failure of a job that never started the form of any job's last line. */
void report_explain(struct invocation *self, json_t *failure);
