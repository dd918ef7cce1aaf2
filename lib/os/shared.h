/* Memory that two processes share through a descriptor. It can only be mapped: Darwin has no read
 * or write for it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Zeroed memory whose size nobody can change, so that a mapping of it never faults. -1 on failure,
 * and errno says why. */
int shared_create(size_t size);
/* Whether `fd` comes from shared_create with this size. */
bool shared_is_fixed(int fd, size_t size);
