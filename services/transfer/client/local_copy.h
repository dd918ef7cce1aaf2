/* A job with both ends on this machine. It sends as it would to a peer; a second, hidden job
 * receives as that peer would; and their streams are rings in memory. */
#pragma once

#include "services/transfer/job/job.h"

/* For the job's own thread: runs it to its end. Files may have failed even if it returns true. */
bool local_copy_run(struct job *job, struct error *error);
