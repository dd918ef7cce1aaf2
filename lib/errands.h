/* Work that blocks, taken off a service's loop. Each errand has a thread of its own; past a limit
 * they wait their turn. For the loop's thread only. */
#pragma once

#include <stddef.h>

#include "lib/loop.h"

struct errands;

/* `name` is for the threads and must outlive them. */
struct errands *errands_open(struct loop *loop, const char *name, size_t most, struct error *error);
/* Calls `work` on another thread, and later `done` on the loop's. */
void errands_run(struct errands *errands, loop_fn *work, loop_fn *done, void *context);
/* A descriptor that is readable once errands_close has begun, to cut waits short. */
const int *errands_cancel(const struct errands *errands);
/* Finishes every errand, `done` included, and drains the loop. */
void errands_close(struct errands *errands);
