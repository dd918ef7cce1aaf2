/* The arguments of `send` and `get`: their sources and their destination. */
#pragma once

#include "cli/command.h"

/* Fills in the request's ends, and `pipe` and `name`. `fetching` is as in struct ends. */
bool copy_ends_read(struct invocation *self, bool fetching, struct msg_job_request *request);
/* Once the options are read: checks that they suit the ends, that the node runs and knows the
 * peers, and that the sources on this machine exist. */
bool copy_ends_check(struct invocation *self, struct msg_job_request *request);
