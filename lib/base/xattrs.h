/* A list of extended attributes, as msg_entry.xattrs has it: for each, its name and a NUL, a varint
 * length, and its value. No I/O. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/cursor.h"

/* Every name in a list begins with this, as on Linux. macOS has the rest of the name. */
#define XATTRS_PREFIX "user."
#define XATTRS_FORK XATTRS_PREFIX "com.apple.ResourceFork"
#define XATTRS_FINDER_INFO XATTRS_PREFIX "com.apple.FinderInfo"
/* A Mac's creation date: seconds since 1970 in 8 bytes and nanoseconds in 4, big-endian. */
#define XATTRS_CREATED XATTRS_PREFIX "fourwire.created"

struct xattr {
    const char *name;
    struct blob value;
};

/* False at the end of the list; if it is damaged, `list->failed` is then set. */
bool xattrs_next(struct cursor *list, struct xattr *out);
/* Its `data` is NULL if the list lacks the name. */
struct blob xattrs_find(struct blob list, const char *name);
void xattrs_add(struct buffer *list, const char *name, struct blob value);
/* Of two values. */
bool xattrs_equal(struct blob a, struct blob b);
/* What follows XATTRS_PREFIX, or NULL if the name lacks that. */
const char *xattrs_bare_name(const char *name);

static inline struct blob xattrs_of(const struct buffer *list)
{
    return (struct blob){list->data, list->size};
}
