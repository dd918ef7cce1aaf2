/* The AppleDouble file `._NAME`, which holds the attributes of NAME where its volume cannot. In a
 * job with a Mac at either end it is a part of NAME; in any other it is a file like the rest. */
#pragma once

#include "lib/base/buffer.h"
#include "services/transfer/disk/access.h"

#define SIDECAR_PREFIX "._"

enum sidecar_state {
    SIDECAR_ABSENT,
    SIDECAR_FOUND,
    SIDECAR_FOREIGN,    /* something else has its name, or it is forbidden or too large */
    SIDECAR_UNREADABLE, /* errno says why */
};

/* The path of the sidecar of `path`, for the caller to free. */
char *sidecar_path(const char *path);
/* Appends the attributes in the sidecar of the entry `leaf` to `list`, which may be NULL. */
enum sidecar_state sidecar_read(int folder, const char *leaf, const struct access *access,
                                struct buffer *list);
/* Whether this entry is the sidecar of a file or folder beside it. */
bool sidecar_is_attached(int folder, const char *name, const struct access *access);
/* Adds to the list from a sidecar those of `own` that it lacks. False if they disagree on one;
 * then a Mac takes that of `own`, and Linux the sidecar's. */
bool sidecar_merge(struct buffer *list, struct blob own);

static inline bool sidecar_has_prefix(const char *name)
{
    return name[0] == '.' && name[1] == '_' && name[2];
}
