/* Work that blocks, taken off a service's loop. Each task has a thread of its own; past a limit
 * they wait their turn. For the loop's thread only. */
#pragma once

#include <stddef.h>

#include "lib/os/loop.h"

struct workqueue;

/* `name` is for the threads and must outlive them. */
struct workqueue *workqueue_open(struct loop *loop, const char *name, size_t most,
                                 struct error *error);
/* Calls `work` on another thread, and later `done` on the loop's. */
void workqueue_run(struct workqueue *workqueue, loop_fn *work, loop_fn *done, void *context);
/* A descriptor that is readable once workqueue_close has begun, to cut waits short. */
const int *workqueue_cancel_fd(const struct workqueue *workqueue);
/* Finishes every task, `done` included, and drains the loop. */
void workqueue_close(struct workqueue *workqueue);
