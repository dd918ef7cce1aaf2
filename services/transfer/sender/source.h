/* Reading what a job sends. Every read is checked against the file's fingerprint afterwards, so a
 * file that changes is never taken for a whole one. For one thread. */
#pragma once

#include "services/transfer/disk/folder.h"
#include "services/transfer/sender/item.h"

struct source {
    char *base; /* of the origin that `folder` is beneath */
    struct folder folder;
    struct buffer xattrs;
    struct error error; /* why the last call did not return VERDICT_DONE */
};

void source_init(struct source *source);
void source_free(struct source *source);

/* Opens the origin's base, or returns -1 and sets errno. */
int source_open_base(const struct origin *origin);
/* Opens the file at `path` (as the destination names it), or returns -1. */
int source_open_path(struct source *source, const struct origin *origin, const char *path,
                     struct stat *status);

/* Each returns VERDICT_DONE, VERDICT_CHANGED or VERDICT_FAILED. */

/* Opens the item's file, and refreshes the item from it. */
enum verdict source_open(struct source *source, struct item *item, int *fd);
/* Opens it with no new look: source_read then tells whether it is still what the item says. */
enum verdict source_open_as_seen(struct source *source, const struct item *item, int *fd);
enum verdict source_read(struct source *source, const struct item *item, int fd, uint8_t *out,
                         uint64_t offset, size_t size);
enum verdict source_check(struct source *source, const struct item *item, int fd);
/* `*out` is valid until the next call. */
enum verdict source_xattrs(struct source *source, int fd, struct blob *out);
enum verdict source_folder_xattrs(struct source *source, const struct item *item, struct blob *out);
