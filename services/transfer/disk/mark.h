/* A journal which says that this process is writing beneath a folder, so that the temporary files
 * are found after a crash. `folder` is a real, absolute path; `owner` tells its marks apart. */
#pragma once

#include "services/transfer/site.h"

struct home_path mark_of(const struct site *site, const char *folder, const void *owner);
/* A failure is only logged: it costs tidiness, not data. */
void mark_write(const struct site *site, const char *folder, const void *owner, const char *peer);
void mark_remove(const struct site *site, const char *folder, const void *owner);
