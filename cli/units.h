/* Amounts as people type and read them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "lib/base/arena.h"

/* "4096", "50M", "1.5 GiB", "200kB/s". K, M, G and T are powers of 1024, however they are spelled.
 */
bool units_parse_bytes(const char *text, uint64_t *bytes);
/* "1 file", "12,345 files". */
char *units_count(struct arena *arena, uint64_t count, const char *noun);
