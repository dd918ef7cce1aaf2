/* A `verify`, at the end that has the command. */
#pragma once

#include "services/transfer/job/job.h"

/* Sets the job's tally and verdict. A file that is not as listed is an error note, and no failure.
 */
bool verify_job_run(struct job *job, struct error *error);
