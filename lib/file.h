/* The node's own small files: keys, peers, journals. */
#pragma once

#include <sys/types.h>

#include "lib/buffer.h"
#include "lib/error.h"

/* Appends the file to `out`, with a NUL after it that `size` does not count. A missing file fails
 * with error->number ENOENT. */
bool file_read(const char *path, size_t limit, struct buffer *out, struct error *error);
/* After a crash the path holds the old contents or the new, whole. Durable on return. */
bool file_replace(const char *path, const void *bytes, size_t size, mode_t mode,
                  struct error *error);
/* Durable on return. A file that is not there is no failure. */
bool file_remove(const char *path, struct error *error);
/* Like mkdir -p. */
bool file_make_folders(const char *path, mode_t mode, struct error *error);
/* Writes everything to a blocking descriptor; on failure errno says why. */
bool file_write_all(int fd, const void *bytes, size_t size);
/* Like pread, but short only at the end of the file. */
ssize_t file_read_at(int fd, void *out, size_t size, uint64_t offset);
