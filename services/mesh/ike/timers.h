/* Runs every timer: sends the requests that are due, checks liveness (RFC 7296 2.4), keeps a NAT's
 * mapping open (RFC 3948 4), and ends what has expired. */
#pragma once

#include "services/mesh/ike/state.h"

/* Returns when to call again. */
int64_t timers_run(struct ike *ike);
