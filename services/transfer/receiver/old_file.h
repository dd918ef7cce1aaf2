/* The file that a new one replaces, or is compared with, while a delta takes chunks from it.
 * Counted, so that streams search it side by side without their slot's lock. Safe from any thread.
 */
#pragma once

#include "proto/frame.h"
#include "services/transfer/disk/basis.h"

/* Chunks that wait for their next round. An honest sender has a quarter of the first number. */
#define OLD_FILE_RECIPES_MAX 2048
#define OLD_FILE_ALL_RECIPES_MAX 8192 /* in the whole process */

struct old_file_use {
    uint64_t new_size;
    bool compare; /* chunks are looked for only in their own place */
    bool huge_job;
};

/* What came of one frame. */
struct old_file_answer {
    bool whole;      /* the buffer holds the chunk, and it has its digest */
    bool in_one_run; /* and all of it is at `old_offset` */
    uint64_t old_offset;
};

/* Takes over the basis's descriptor, which stays open until the last release. */
struct old_file *old_file_new(const struct basis *basis, struct old_file_use use);
struct old_file *old_file_hold(struct old_file *old);
void old_file_release(struct old_file *old);

/* Acts on a frame of a delta. Unless the chunk is then whole, `out` holds a msg_range for each run
 * of it that is found so far. */
struct old_file_answer old_file_search(struct old_file *old, const struct msg_frame_chunk *chunk,
                                       struct blob data, struct buffer *out);
/* The chunk at that offset has come in some other way. */
void old_file_drop_recipe(struct old_file *old, uint64_t offset);

enum old_file_cloning {
    OLD_FILE_CLONED,
    OLD_FILE_NOT_CLONED,
    OLD_FILE_SPOILED, /* the range may hold anything now, so its zeros must be written too */
};
/* Makes the chunk's range of `fd` share the old file's blocks. One thread at a time. */
enum old_file_cloning old_file_clone(struct old_file *old, uint64_t old_offset, int fd,
                                     const struct msg_frame_chunk *chunk);
