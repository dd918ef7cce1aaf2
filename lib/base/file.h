/* The node's own small files: keys, peers, journals. */
#pragma once

#include <sys/types.h>

#include "lib/base/buffer.h"
#include "lib/base/error.h"

enum file_action {
    FILE_READ, /* of a file or a folder */
    FILE_LOCK, /* of a file that is only there to be locked, and is made if it is missing */
    FILE_REPLACE,
    FILE_REMOVE,
};

/* Opens for FILE_READ or FILE_LOCK; -1 on failure. A missing file fails with CAUSE_NOT_FOUND. A
 * dangling link, as the file or as a folder above it, fails with CAUSE_WRONG_TYPE, here and below.
 */
int file_open(const char *path, enum file_action action, struct error *error);
/* Appends the file to `out`, with a NUL after it that `size` does not count. */
bool file_read(const char *path, size_t limit, struct buffer *out, struct error *error);
/* After a crash the path holds the old contents or the new, whole. Durable on return. If the
 * path is a link, its target is replaced and the link stays. */
bool file_replace(const char *path, const void *bytes, size_t size, mode_t mode,
                  struct error *error);
/* Durable on return. A file that is not there is no failure. */
bool file_remove(const char *path, struct error *error);
/* Like mkdir -p. Durable on return, where the file system can sync a folder. */
bool file_make_folders(const char *path, mode_t mode, struct error *error);
/* Makes an open file or folder durable, through the drive's cache; on failure errno says why. */
bool file_sync(int fd);
/* Writes everything to a blocking descriptor; on failure errno says why. */
bool file_write_all(int fd, const void *bytes, size_t size);
/* Like pread, but short only at the end of the file. */
ssize_t file_read_at(int fd, void *out, size_t size, uint64_t offset);

/* For lib/daemon/file_broker.h, which does what the sandbox refuses this process. */
struct file_request {
    enum file_action action;
    const char *path;
    const void *bytes;
    size_t size;
    mode_t mode;
};
typedef bool file_broker_fn(const struct file_request *request, int *opened, struct error *error);
void file_set_broker(file_broker_fn *ask);
