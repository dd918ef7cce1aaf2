/* What threads that move packets ask of the scheduler and the memory manager. Each is a hint that
 * the system may ignore. */
#pragma once

#include <stddef.h>

/* How many processors this process may run on. */
size_t machine_cpu_count(void);
/* The calling thread works in short bursts: it wants the processor sooner, not more of it. */
void process_prefer_short_slices(void);

/* Zeroed memory that costs nothing until it is touched. Running out ends the process. */
void *pages_map(size_t size) __attribute__((returns_nonnull));
void pages_unmap(void *memory, size_t size);
/* Makes such memory cost nothing again. Its contents are lost. */
void pages_release(void *memory, size_t size);
/* Unloads the pages of code and constants of the shared library that holds `code`. Those that are
 * used again come back. */
void pages_release_library(const void *code);
