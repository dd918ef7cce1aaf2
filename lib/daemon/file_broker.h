/* A confined service may open none of its user's files, yet the node's own lie among them: the
 * inbox is beside the key, and the config may be a link to anywhere. So a small process that keeps
 * the right, the clerk, opens and replaces a fixed list of files for it. lib/file.h asks the clerk
 * by itself. A process has at most one; any thread may ask. */
#pragma once

#include <sys/types.h>

#include "lib/config/config.h"

/* Every service may read the config, the node's name and keys, and the peers. These are the rest.
 */
struct file_broker_list {
    const char *const *writes; /* names in the node's folders; ends with NULL, or is NULL */
    /* Whether the config names this file as one to read. May be NULL. */
    bool (*is_named)(const struct config *config, const char *path);
};

/* Call it before the first thread starts. The clerk ends with its service, however that ends. */
bool file_broker_start(const struct home *home, const struct file_broker_list *list,
                       struct error *error);
/* For after SIGCHLD. */
bool file_broker_has_died(void);
void file_broker_stop(void);
