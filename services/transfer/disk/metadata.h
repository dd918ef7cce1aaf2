/* Gives a copy the mode, time, extended attributes, owner and ACL of its source. */
#pragma once

#include <sys/stat.h>

#include "proto/frame.h"

/* A job makes each folder with this mode, and sets the real one after the folder's contents. The
 * sticky bit tells it, in a later run too, from a folder that its owner made private. */
#define METADATA_NEW_FOLDER 01700

/* No copy gets setuid or setgid from its source. */
static inline mode_t metadata_mode(const struct msg_entry *entry)
{
    return (entry->acl.size ? entry->acl_mode : entry->mode) & 01777;
}

/* The mode for a folder that has `before` now. It keeps its setgid bit. Unless `exact`, it gives
 * nobody a right that they lacked. */
mode_t metadata_folder_mode(const struct msg_entry *entry, mode_t before, bool exact);

/* The same for any order of the attributes. */
struct digest metadata_xattrs_digest(struct blob xattrs, bool with_created);
/* Whether a file with the attributes `found` needs no change to have just those `wanted`. */
bool metadata_same_xattrs(struct blob found, struct blob wanted);
/* Whether an open file has these attributes, and perhaps others. */
bool metadata_holds_xattrs(int fd, struct blob wanted);
/* Whether an open file has the entry's attributes and no others; true if those are not known. */
bool metadata_has_xattrs(int fd, const struct msg_entry *entry);
/* On failure errno says why. */
bool metadata_set_time(int fd, const struct msg_entry *entry);
/* Not every file system keeps a link's time, and nothing depends on it. */
void metadata_set_link_time(int folder, const char *name, const struct msg_entry *entry);
/* Sets attributes, `mode` and time. What the file system cannot keep sets `*warning`. */
bool metadata_set(int fd, const struct msg_entry *entry, mode_t mode, const char **warning,
                  struct error *error);
/* The same for a file or folder that was there, which is in `status`. It changes nothing that is
 * right already, and sets `*changed` otherwise. With `prune`, other attributes are removed. */
bool metadata_update(int fd, const struct stat *status, const struct msg_entry *entry, mode_t mode,
                     bool prune, bool *changed, const char **warning, struct error *error);
