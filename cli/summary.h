/* The last word on a job. No I/O. */
#pragma once

#include <jansson.h>

#include "proto/messages.h"

/* Printable lines, each with its newline; "" for a job that failed before it did anything. */
char *summary_text(const struct msg_job_request *request, const struct msg_job *job,
                   struct arena *arena);
/* Takes over `errors`. The caller owns the result. */
json_t *summary_json(const struct msg_job *job, json_t *errors);
