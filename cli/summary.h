/* The last word on a job. No I/O. */
#pragma once

#include <jansson.h>

#include "proto/messages.h"

/* Printable lines, each with its newline; "" for a job that failed before it did anything. */
char *summary_text(const struct msg_job_request *request, const struct msg_job *job,
                   struct arena *arena);
/* Takes over `errors`. `request` is NULL if there is none. The caller owns the result. */
json_t *summary_json(const struct msg_job_request *request, const struct msg_job *job,
                     json_t *errors);
/* The job's fields, with the name of its cause for the number. */
json_t *summary_job_json(const struct msg_job *job);
