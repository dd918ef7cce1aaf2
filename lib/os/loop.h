/* The event loop of a service's main thread. Only loop_post may be called from other threads.
 * A callback may add and remove any watch or timer, its own included. */
#pragma once

#include <stdint.h>

#include "lib/base/error.h"

struct loop;
typedef void loop_fn(void *context);

struct loop *loop_new(struct error *error);
/* Runs what was posted and has not run yet, then frees. */
void loop_free(struct loop *loop);
void loop_run(struct loop *loop);
void loop_stop(struct loop *loop);

/* Calls `fn` while `fd` is readable or has hung up. Unwatch before closing. */
void loop_watch(struct loop *loop, int fd, loop_fn *fn, void *context);
void loop_unwatch(struct loop *loop, int fd);
/* The same for a ZeroMQ socket, for the life of the loop. */
void loop_watch_socket(struct loop *loop, void *socket, loop_fn *fn, void *context);

/* Calls `fn` once, after `ms`. A timer is named by its function and context: setting it again
 * moves it. */
void loop_after(struct loop *loop, int64_t ms, loop_fn *fn, void *context);
void loop_cancel(struct loop *loop, loop_fn *fn, void *context);

/* Calls `fn` on the loop's thread, in the order posted. */
void loop_post(struct loop *loop, loop_fn *fn, void *context);
/* Runs all that is posted, once no other thread can post more. */
void loop_drain(struct loop *loop);
