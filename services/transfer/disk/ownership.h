/* The `owner` and `acl` of an entry, for --owners and --acls: reading them at the source, and
 * comparing and setting them at the destination. An empty one is left as it is. */
#pragma once

#include <sys/stat.h>

#include "lib/base/error.h"
#include "proto/messages.h"

/* Fills in what the options ask for, from an open file or folder. The entry then points into
 * `store`, and must still have the source's own mode. */
bool ownership_read(int fd, const struct msg_copy_options *options, struct buffer *store,
                    struct msg_entry *entry, struct error *error);
/* The same for a symbolic link, which has only an owner. */
void ownership_read_link(const struct stat *status, struct buffer *store, struct msg_entry *entry);
/* Appends bytes that differ between two entries, on any machines, if what the options ask for does.
 */
void ownership_summarise(int folder, const char *name, const struct stat *status,
                         const struct msg_copy_options *options, struct buffer *out);

bool ownership_has_owner(const struct stat *status, const struct msg_entry *entry);
/* Both the owner and the ACL. */
bool ownership_matches(int fd, const struct stat *status, const struct msg_entry *entry);
/* Of `name` in the folder `fd`, or with NULL of `fd` itself. A failure sets `*warning`. */
void ownership_set_owner(int fd, const char *name, const struct msg_entry *entry,
                         const char **warning);
bool ownership_set_acl(int fd, const struct msg_entry *entry);
