/* What tells one version of a file from the next, without reading it. No I/O. */
#pragma once

#include <sys/stat.h>

#include "proto/digest.h"

/* Changes whenever the file's contents may have: nobody can set a ctime back. It is kept in
 * journals and given out as an ETag, so what goes into it must not change. */
struct digest fingerprint_of(const struct stat *status);
