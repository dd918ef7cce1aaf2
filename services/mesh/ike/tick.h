/* Runs every timer: starts the requests that are due, and ends what has run out. */
#pragma once

#include "services/mesh/ike/state.h"

/* Returns when to call again. */
int64_t tick_all(struct ike *ike);
