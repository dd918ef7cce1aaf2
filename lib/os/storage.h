/* The page cache, shared blocks, and the kind of drive that holds a file. All of it is advice: a
 * system that cannot tell or do something says no, and the caller goes on without it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define STORAGE_CLONE_BLOCK 4096

/* Whether the file is on a spinning disk or a card, which is fastest when it is read in order. */
bool storage_is_sequential(int fd);
/* Whether at least half of that range is in the page cache. True if it cannot be told. */
bool storage_is_cached(int fd, uint64_t offset, size_t size);
/* The same by mincore(2) alone, which Linux does not let tell of another user's file. */
bool storage_is_resident(int fd, uint64_t offset, size_t size);
/* Starts to read a range into the cache. */
void storage_fetch(int fd, uint64_t offset, size_t size);
/* Lets go of the cached pages in a range that are on the disk. */
void storage_forget(int fd, uint64_t offset, size_t size);
/* Makes a range of `to` share the blocks of one of `from`. Offsets and size are multiples of
 * STORAGE_CLONE_BLOCK. */
bool storage_clone(int from, uint64_t from_offset, int to, uint64_t to_offset, size_t size);
