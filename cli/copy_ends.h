/* The arguments of `send` and `get`: where a job copies from, and where to. */
#pragma once

#include "cli/command.h"

/* Each fills the request's action and both of its ends. */
bool copy_ends_read_send(struct invocation *self, struct msg_job_request *request);
bool copy_ends_read_get(struct invocation *self, struct msg_job_request *request);
/* Fails if one of a send's local sources is missing. */
bool copy_ends_check_sources(struct invocation *self, struct strings paths);
