/* Turns sources into items, as a stream: nothing is listed ahead, and no link is followed. */
#pragma once

#include "services/transfer/sender/item.h"

/* Past this much memory for files with several names, further ones are sent as copies. */
#define WALK_LINK_BYTES_MAX ((size_t)40 << 20)

struct walk {
    const struct source_root *roots;
    size_t root_count;
    bool lists_all; /* a listing enters folders */
    struct strings exclude;
    /* What a glob may call a source: a path from this folder, or what followed `PEER:`. */
    const char *cwd, *remote;
    /* Takes over the items, and may block. False asks the walk to stop. */
    bool (*deliver)(void *context, struct items *items);
    /* The folder_identity of the job's destination. It blocks until that is known. May be NULL. */
    struct digest (*destination)(void *context);
    /* Whether either end of the job is a Mac. It blocks likewise, and may be NULL. */
    bool (*has_mac)(void *context);
    void *context;

    /* The items point into this; free it after them. */
    struct arena link_groups;
};

void walk_tree(struct walk *walk);
/* An `entry` note for each thing in the one root, or for itself if it is no folder. */
void walk_list(struct walk *walk);
