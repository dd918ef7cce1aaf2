/* Holds the chunks that arrive early for a file that can be written only from start to end. Start
 * from {0}. No I/O; one thread at a time. */
#pragma once

#include "proto/schema.h"

/* In the whole process. A sender keeps one file within LIMIT_PIPE_WINDOW. */
#define REORDER_BYTES_MAX ((size_t)256 << 20)

struct reorder {
    struct early_chunk *first; /* lowest offset first */
    uint64_t next;             /* all before this offset is written */
};

/* Copies the data. False past the limit. */
bool reorder_hold(struct reorder *reorder, uint64_t offset, struct blob data);
/* Moves `next` past what was written, and returns the chunk that is held for there, or an empty
 * blob. It is valid until the next call. */
struct blob reorder_advance(struct reorder *reorder, size_t written);
void reorder_free(struct reorder *reorder);
