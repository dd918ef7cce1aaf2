/* Which system this is, for advice and reports. */
#pragma once

#include <stdbool.h>

#include "lib/base/arena.h"

bool system_is_macos(void);
/* The product and its release, such as "macOS 15.1". */
const char *system_release(struct arena *arena);
/* Whether an errno from a file says that macOS's privacy settings withhold it. Its mode would give
 * EACCES. */
bool system_withholds_file(int number);
/* Whether a program of that name (15 bytes at most) runs in this network namespace, as any user. */
bool system_runs(const char *program);
/* Moves this process, which must have one thread, to an empty network that it may change. False
 * where there is no such thing, or it is not allowed. */
bool system_isolate_network(void);
