/* Looks after the page cache for a large file that several threads read from start to end. It asks
 * the drive for what is not cached, in order and ahead of the readers. Behind them it can let go of
 * what they alone brought in. Safe from any thread; each function takes NULL and does nothing. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A job with this many bytes leaves the cache as it found it. */
#define READ_AHEAD_HUGE_JOB ((uint64_t)1 << 30)

enum read_ahead_flag {
    READ_AHEAD_FETCH = 1 << 0, /* not for a file with holes, which would be filled in the cache */
    READ_AHEAD_FORGET = 1 << 1,
    READ_AHEAD_TWICE = 1 << 2, /* read_ahead_rewind will follow */
};

/* `fd` stays the caller's. NULL for a file of more than 16 TiB. */
struct read_ahead *read_ahead_new(int fd, uint64_t size, unsigned flags);
/* Does no I/O. */
void read_ahead_free(struct read_ahead *ahead);

/* Before a read. True if that part was not cached. */
bool read_ahead_advance(struct read_ahead *ahead, uint64_t offset, size_t size);
/* The file is read again from its start. */
void read_ahead_rewind(struct read_ahead *ahead);
/* After the last read. */
void read_ahead_finish(struct read_ahead *ahead);
