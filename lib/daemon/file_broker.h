/* A sandboxed service may open none of its user's files, but the node's own files lie among them:
 * the inbox is beside the key, and the config may be a link to anywhere. So a child process that
 * keeps file access, the broker (`fourwire-clerk` in ps), opens and replaces a fixed list of files
 * for it. lib/base/file.h asks it when needed. A process has at most one; any thread may ask. */
#pragma once

#include "lib/config/config.h"
#include "lib/os/sandbox.h"

/* The files beyond those that every service may read: the config, name, keys and peers. */
struct file_broker_list {
    const char *const *writes; /* names in the node's folders; ends with NULL, or is NULL */
    /* Whether the config names this file as one to read. May be NULL. */
    bool (*is_named)(const struct config *config, const char *path);
};

/* Call it before the first thread starts. The broker ends with its service, however that ends. */
bool file_broker_start(const struct home *home, const struct file_broker_list *list,
                       sandbox_filter *filter, struct error *error);
/* For after SIGCHLD. */
bool file_broker_has_died(void);
void file_broker_stop(void);
