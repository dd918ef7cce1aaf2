/* A journal which says that this process is writing beneath a folder, so that the temporary files
 * are found after a crash. `folder` is a real, absolute path; `owner` tells its marks apart. */
#pragma once

#include "services/transfer/common/context.h"

struct home_path dir_journal_of(const struct context *ctx, const char *folder, const void *owner);
/* A failure is only logged: it costs tidiness, not data. */
void dir_journal_write(const struct context *ctx, const char *folder, const void *owner,
                       const char *peer);
void dir_journal_remove(const struct context *ctx, const char *folder, const void *owner);
