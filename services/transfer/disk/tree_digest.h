/* The digests by which the two ends of a job find that a folder is unchanged. Each covers what the
 * job would compare entry by entry, and is the same in any order of listing. Zero stands for a
 * folder that must be compared that way after all. For one thread. */
#pragma once

#include "proto/messages.h"
#include "services/transfer/disk/access.h"

/* Past this much memory, further folders get no digest. */
#define TREE_DIGEST_BYTES_MAX ((size_t)64 << 20)

struct tree_amount {
    uint64_t files, bytes;
};

struct tree_folder {
    const char *path;
    struct tree_folder *child, *sibling;
    struct digest entries;       /* of its files and links, and the names of its folders */
    struct digest all;           /* of those, itself, and all beneath it */
    struct tree_amount own, sum; /* that each of the two covers */
    uint8_t match;               /* for the caller; starts as 0 */
};

enum tree_entry {
    TREE_COUNTED,
    TREE_LEFT_OUT,
    TREE_UNSURE, /* its folder gets no digest */
    TREE_STOP,   /* nor does any that is unfinished */
};

/* Set the fields down to `context`, and the rest to zero. */
struct tree_digest {
    const struct msg_job_request *request;
    bool at_source;
    bool has_mac, source_is_mac;
    bool modeless; /* the destination keeps no modes */
    bool tidies;   /* a folder that holds partial files gets no digest, so the job meets them */
    int64_t tick;  /* times are rounded down to so many nanoseconds; may be 0 */
    /* Like folder_enter. */
    int (*enter)(void *context, const char *path, const char **leaf);
    /* `status` is NULL if the entry cannot be looked at. */
    enum tree_entry (*admit)(void *context, int folder, const char *name, const char *path,
                             const struct stat *status);
    /* Whether the other end may test a guess at a file's attributes. May be NULL. */
    bool (*may_reveal)(void *context, int folder, const char *name, const char *path);
    void *context;

    uint64_t entries; /* that have been looked at */
    bool cut;         /* some folder was not reached */
    void *folders;    /* a tsearch tree */
    size_t bytes;
    struct arena arena;
};

/* Reads the folder `name`, which is at `location` on this machine. NULL if it is no folder. */
struct tree_folder *tree_digest_add(struct tree_digest *tree, const char *name,
                                    const char *location, const struct access *access);
struct tree_folder *tree_digest_find(const struct tree_digest *tree, const char *path);
void tree_digest_free(struct tree_digest *tree);

static inline bool tree_digest_matches(struct digest a, struct digest b)
{
    return a.low && a.low == b.low && a.high == b.high;
}
