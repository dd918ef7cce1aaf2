/* Turns sources into items, as a stream: nothing is listed ahead, and no link is followed. */
#pragma once

#include "services/transfer/sender/filter.h"
#include "services/transfer/sender/item.h"
#include "services/transfer/sender/selection.h"

/* Past this much memory for files with several names, further ones are sent as copies. */
#define WALK_LINK_BYTES_MAX ((size_t)40 << 20)

/* How much of a folder is left to send. */
enum walk_need {
    WALK_ALL,
    WALK_FOLDERS, /* itself, and some of the folders in it */
    WALK_NOTHING,
};

struct walk {
    struct filter filter;              /* ready for use */
    const struct selection *selection; /* of each source */
    bool lists_all;                    /* a listing enters folders */
    /* Takes over the items, and may block. False asks the walk to stop. */
    bool (*deliver)(void *context, struct items *items);
    void *context;
    /* Called once for each folder that is reached. May be NULL. */
    enum walk_need (*need)(void *context, const struct source_root *root, const char *path,
                           const struct stat *status);
    void *need_context;

    uint64_t failures; /* the errors that it has told of */
    /* The items point into this; free it after them. */
    struct arena link_groups;
};

void walk_tree(struct walk *walk);
/* An `entry` note for each thing in the one root, or for itself if it is no folder. */
void walk_list(struct walk *walk);
