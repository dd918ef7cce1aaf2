/* The digest of a whole file, by which a mirror finds that it has moved. */
#pragma once

#include <stdatomic.h>
#include <sys/stat.h>

#include "proto/digest.h"

/* Of an open regular file with that status. False if it cannot be read, changes meanwhile, or
 * `stop` is set. */
bool contents_digest(int fd, const struct stat *status, const atomic_bool *stop,
                     struct buffer *scratch, struct digest *out);
