/* The paths beneath a source that a job is limited to, as a tree. NULL stands for everything. No
 * I/O. */
#pragma once

#include "proto/schema.h"

struct selection {
    const char *name;
    bool whole;                 /* all that it holds is meant; else only `children` */
    struct selection *children; /* sorted by name */
    size_t count;
};

/* `a/b` is that entry with all that it holds, and `a/b/.` that folder alone. A path that no job may
 * name is left out, and given to `refused`. NULL if there are no paths, or one is the top. */
const struct selection *selection_build(struct strings paths, struct arena *arena,
                                        void (*refused)(void *context, const struct error *error),
                                        void *context);
/* What is meant beneath a child. */
static inline const struct selection *selection_beneath(const struct selection *child)
{
    return child->whole ? NULL : child;
}
/* Whether a path, relative to the top, is meant. */
bool selection_has(const struct selection *top, const char *path);
