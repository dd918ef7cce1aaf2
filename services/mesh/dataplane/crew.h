/* The dataplane's threads. The first waits for every source and does all the work while it keeps
 * up. A thread that keeps finding full batches wakes one more, which sleeps again once it finds
 * nothing to do. */
#pragma once

#include "services/mesh/dataplane/parts.h"

#define CREW_MAX PARTS_LOOP_THREAD

struct crew *crew_start(struct dataplane *plane, size_t count, struct error *error);
void crew_stop(struct crew *crew);

/* From the one to the other, no thread is in the middle of a batch. */
void crew_pause(struct crew *crew);
void crew_resume(struct crew *crew);
