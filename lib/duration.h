/* Lengths of time as people write them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define DURATION_MAX ((uint64_t)3650 * 86400)
#define DURATION_EXAMPLES "30s, 10m, 1h30m or 7d"

/* "90" (seconds), "10m", "10 min", "1h 30m", "7 days", in any letter case. */
bool duration_parse(const char *text, uint64_t *seconds);
