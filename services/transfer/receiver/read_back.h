/* --verify: a file that has been synced is read from its drive again, and compared with the
 * source, before it gets its name. For the committer's thread. */
#pragma once

#include "services/transfer/disk/folder.h"
#include "services/transfer/disk/incoming.h"

/* What the source held. */
struct read_back_expected {
    bool wanted;
    uint64_t size;
    struct digest sum; /* source_sum */
};

/* Start with the first two fields, and the rest zero. */
struct read_back {
    void (*tick)(void *context); /* called between reads */
    void *context;
    void *memory;
};

/* Reads the temporary file of `path`. A mismatch is VERDICT_CHANGED, so that it is sent again. */
enum verdict read_back_check(struct read_back *read_back, struct folder *folder, const char *path,
                             const struct incoming *incoming,
                             const struct read_back_expected *expected, struct error *error);
void read_back_free(struct read_back *read_back);
