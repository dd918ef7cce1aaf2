/* Which runs of one chunk the old file has, and where. The receiver keeps it from one round to the
 * next, so the sender never names a place in the old file. No I/O. */
#pragma once

#include "services/transfer/delta/rounds.h"

/* A run of the new file. It is at `start + shift` in the old one. */
struct recipe_run {
    uint64_t start, end;
    int64_t shift;
};

struct recipe {
    struct recipe *next; /* for whoever keeps it */
    uint64_t start, end; /* of the chunk */
    size_t count;
    struct recipe_run runs[ROUNDS_FOUND_MAX]; /* in order, and apart */
};

/* Adds the parts of the piece that are in the chunk and not yet found, as far as there is room. */
void recipe_add(struct recipe *recipe, struct piece piece, uint64_t old_offset);
/* Whether all that the piece has of the chunk is found. */
bool recipe_has(const struct recipe *recipe, struct piece piece);
uint64_t recipe_total(const struct recipe *recipe);
/* The index of the first run that ends after `at`, or `count`. */
size_t recipe_after(const struct recipe *recipe, uint64_t at);
/* Appends a msg_range for each stretch that is found, counted from the chunk's start. */
void recipe_list(const struct recipe *recipe, struct buffer *out);
