/* A set of numbers as sorted runs that do not touch. Start from {0}. No I/O. */
#pragma once

#include "proto/messages.h"

/* Each chunk in flight can leave one gap, and no honest sender has this many. */
#define RANGES_MAX 16384

struct ranges {
    struct msg_range *items;
    size_t count, capacity;
};

/* False, with nothing added, if that would make more than RANGES_MAX runs. */
bool ranges_add(struct ranges *ranges, uint64_t start, uint64_t end);
/* The first run that ends after `at`, or NULL. */
const struct msg_range *ranges_after(const struct ranges *ranges, uint64_t at);
bool ranges_cover(const struct ranges *ranges, uint64_t start, uint64_t end);
bool ranges_overlap(const struct ranges *ranges, uint64_t start, uint64_t end);
/* The end of the run that starts at 0. */
uint64_t ranges_prefix(const struct ranges *ranges);
uint64_t ranges_total(const struct ranges *ranges);
void ranges_free(struct ranges *ranges);
