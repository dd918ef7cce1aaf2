/* The dataplane's threads. The first waits for every source and does all the work while it keeps
 * up. A thread that keeps finding full batches wakes one more, which sleeps again once it finds
 * nothing to do. */
#pragma once

#include "services/mesh/dataplane/internal.h"

#define WORKERS_MAX LOOP_THREAD

struct workers *workers_start(struct dataplane *plane, size_t count, struct error *error);
void workers_stop(struct workers *workers);

/* Between these two calls, no worker is in the middle of a batch. */
void workers_pause(struct workers *workers);
void workers_resume(struct workers *workers);
