/* An offload, at the end that has the command: one reading of a card, a verified copy and a history
 * at each destination, and the verdict on erasing it. docs/internals/offload.md has the steps. */
#pragma once

#include "services/transfer/job/job.h"

/* Runs a job whose action is `offload` or `verify`, and sets its tally and verdict. An offload
 * succeeds only if the card may be erased. */
bool offload_run(struct job *job, struct error *error);
