/* What threads that move packets ask of the scheduler. */
#pragma once

#include <stddef.h>

/* How many processors this process may run on. */
size_t sched_cpu_count(void);
/* The calling thread works briefly and often: it wants the processor sooner, not more of it. */
void sched_prefer_short_slices(void);
