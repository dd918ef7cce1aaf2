/* Amounts as people read them. */
#pragma once

#include <stdint.h>

#include "lib/base/arena.h"

/* "1 file", "12,345 files". */
char *units_count(struct arena *arena, uint64_t count, const char *noun);
