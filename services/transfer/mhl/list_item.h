/* One thing that a hash list says. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/error.h"
#include "services/transfer/manifest/hash.h"

#define LIST_NO_SIZE UINT64_MAX

enum list_item_type {
    LIST_FILE,
    LIST_FOLDER,
    LIST_REFERENCE,  /* to a manifest of a nested history */
    LIST_GENERATION, /* of a chain */
    LIST_PATTERN,    /* to ignore; `path` is its text */
};

struct list_item {
    enum list_item_type type;
    const char *path;
    const char *previous; /* its path before it was renamed, or NULL */
    uint64_t size;        /* of a file, or LIST_NO_SIZE */
    uint64_t number;      /* of a generation, or 0 */
    struct hashes hashes; /* without those that are marked as failed */
};

/* The item is valid during the call. False stops the reading. */
typedef bool list_take_fn(void *context, const struct list_item *item, struct error *error);
