/* Reading files that are to be sent: finding them, and telling whether what was read is one whole
 * version. */
#pragma once

#include <stdatomic.h>
#include <sys/stat.h>

#include "lib/base/error.h"
#include "lib/os/disk.h"
#include "proto/digest.h"

#define SOURCE_BLOCK 4096
#define SOURCE_SNAPSHOT_MAX ((uint64_t)1 << 30)

/* A file or folder that a job was told to send. */
struct source_root {
    const char *base;  /* a folder of this machine */
    const char *inner; /* the path beneath it, in which no link is followed */
    const char *name;  /* what it is called at the destination */
    const int *held;   /* `base`, open, if its path must not be followed again; else NULL */
    const struct access *access; /* what the peer may not see; may be NULL */
    mode_t file_mode;            /* in place of the modes that its volume makes up; else 0 */
};

/* Tells one version of a file from the next without reading it: nobody can set a ctime back. It is
 * kept in journals and given out as an ETag, so what goes into it must not change. */
struct digest source_fingerprint(const struct stat *status);

/* True if the file does not end where its size says, as in /proc and /sys. It may also have grown
 * since `status` was taken. */
bool source_size_is_wrong(int fd, const struct stat *status, struct disk_traits traits);
/* Reads such a file to its end, into an unnamed file in `folder`, and returns that, or -1. */
int source_snapshot(int fd, const char *folder, const atomic_bool *stop, uint64_t *size,
                    struct error *error);
/* An unnamed file in `folder`, or -1 with errno set. */
int source_open_scratch(const char *folder);

bool source_is_zeros(const uint8_t *bytes, size_t size);
/* Adds a piece of a file to a sum of its contents. Two readings give the same sum whatever the
 * order of their pieces, if those are cut at multiples of SOURCE_BLOCK. Zeros add nothing, so holes
 * need not be read. */
void source_sum(struct digest *sum, const uint8_t *bytes, size_t size, uint64_t offset);
