/* Memory in whole pages, which can be given back to the system while it stays mapped. */
#pragma once

#include <stddef.h>

/* Zeroed memory that costs nothing until it is touched. Running out ends the process. */
void *pages_map(size_t size) __attribute__((returns_nonnull));
void pages_unmap(void *memory, size_t size);
/* Makes such memory cost nothing again. Its contents are lost. */
void pages_release(void *memory, size_t size);
/* Unloads the pages of code and constants of the shared library that holds `code`. Those that are
 * used again come back. */
void pages_release_library(const void *code);
/* Stops malloc from keeping free pages that pages_release_heap cannot give back. Call it before
 * any thread starts. */
void pages_prepare_heap(void);
/* Gives the system the free pages that malloc keeps. */
void pages_release_heap(void);
