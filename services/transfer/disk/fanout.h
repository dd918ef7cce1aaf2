/* One reading of a source for several jobs. Whichever job needs a block first reads it, hashes it
 * and leaves it in memory for the others. A job that stalls is left behind and reads for itself,
 * and what it read is compared with the first reading. Safe from any thread. */
#pragma once

#include <sys/stat.h>
#include <sys/types.h>

#include "lib/base/error.h"
#include "proto/digest.h"

#define FANOUT_MEMBERS_MAX 32
/* How far the first job may run ahead of the last. Twice this is the most that is ever kept, apart
 * from about 150 bytes for each file. */
#define FANOUT_WINDOW ((size_t)48 << 20)
/* The slowest job sets the pace. It has stalled, and is left behind, once it has held up the others
 * for this long without taking so many bytes. */
#define FANOUT_PATIENCE_MS 5000
#define FANOUT_PROGRESS ((size_t)8 << 20)

/* Is given every byte of each file once, in order. Several files may be under way, but no two calls
 * overlap. A path ends `whole` at most once. */
struct fanout_hasher {
    void *(*begin)(void *context, const char *path);
    void (*add)(void *state, const void *bytes, size_t size);
    /* Unless it is `whole`, the file changed or was given up, and its state is only to be freed. */
    void (*end)(void *context, void *state, const char *path, const struct stat *status,
                bool whole);
    void *context;
};

/* A file that a job has open. */
struct fanout_file {
    const char *path; /* at the destination, which must be the same for all jobs */
    struct digest fingerprint;
    uint64_t size;
    int fd;
};

struct fanout;
struct fanout_member;

struct fanout *fanout_new(const struct fanout_hasher *hasher);
/* After every job has ended. */
void fanout_free(struct fanout *fanout);
/* Before any job runs; NULL past FANOUT_MEMBERS_MAX. */
struct fanout_member *fanout_join(struct fanout *fanout);
/* Nothing more is kept for it. It may be repeated. */
void fanout_leave(struct fanout_member *member);

/* Whether the first reading has yet to reach the byte before `end`. */
bool fanout_is_unread(struct fanout_member *member, const struct fanout_file *file, uint64_t end);
/* Like file_read_at, for a range within the file. It may wait for the other jobs. */
ssize_t fanout_read(struct fanout_member *member, const struct fanout_file *file, uint8_t *out,
                    size_t size, uint64_t offset);
/* After a job's last read of a file, with the source_sum of all that it read. Fails unless that is
 * what was hashed. */
bool fanout_confirm(struct fanout_member *member, const struct fanout_file *file, struct digest sum,
                    struct error *error);
