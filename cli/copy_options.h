/* The options of `send` and `get`. */
#pragma once

#include "cli/command.h"

/* `get` has all but the first COPY_OPTIONS_SEND_ONLY. */
#define COPY_OPTIONS_SEND_ONLY 2
extern const struct command_option copy_options_table[];

/* `request` has its action and its two ends already. */
bool copy_options_read(struct invocation *self, struct msg_job_request *request);
/* Only --retry, for another command that has it. */
bool copy_options_read_retry(struct invocation *self, struct msg_job_request *request);
