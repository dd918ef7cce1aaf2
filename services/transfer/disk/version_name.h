/* The names of --keep-both: "take.mov" has "take (version 2).mov", and so on. No I/O. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "lib/base/limits.h"

#define VERSION_NAME_FIRST 2
#define VERSION_NAME_LAST 1000

/* Version 0 is the path itself. False if the result is too long. */
bool version_name(const char *path, uint64_t version, char out[LIMIT_PATH + 1]);
