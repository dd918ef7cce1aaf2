/* What `offload` and `verify` show that other jobs do not. */
#pragma once

#include <stdio.h>

#include "proto/messages.h"

bool offload_summary_applies(const struct msg_job_request *request);
/* Prints a note that is a result, a copy's outcome or a file that is not as listed. False for any
 * other. */
bool offload_summary_print_note(const struct msg_job_note *note, FILE *out, struct arena *arena);
/* The last line, without its newline; "" if there is none. `reason` is why the job stopped, or "".
 */
const char *offload_summary_verdict(const struct msg_job *job, const char *reason,
                                    struct arena *arena);
