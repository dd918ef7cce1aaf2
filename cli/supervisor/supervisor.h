/* The service that runs the others. */
#pragma once

#include "lib/daemon/stack.h"

struct supervisor_plan {
    bool without[STACK_SIZE];
    bool detached; /* nobody reads standard error */
};

/* Runs the stack until it is stopped, and returns the exit code. */
int supervisor_run(const struct home *home, const struct supervisor_plan *plan);
