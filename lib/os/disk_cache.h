/* Reading what a drive holds, and not what the system remembers of it. A drive's or a file server's
 * own cache is beyond reach. */
#pragma once

#include <stdbool.h>

/* Of the buffer, offset and size of a direct read. */
#define DISK_CACHE_ALIGN 16384

/* Writes out the file's cached pages and drops them, so that the next reading comes from the
 * drive. On tmpfs, whose pages are the file, it does nothing. On failure errno says why. */
bool disk_cache_forget(int fd);
/* Whether reads through `fd` leave the cache out. Not every file system can, and some say so only
 * when a read fails with EINVAL. */
bool disk_cache_bypass(int fd, bool on);
