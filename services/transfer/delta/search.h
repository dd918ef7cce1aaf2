/* Finds pieces of a new file in the old one. It looks where their neighbours were found, and only
 * when that fails for much data does it build an index of the whole. It reads through its owner.
 * Safe from any thread; each brings a `struct search_space` of its own. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "services/transfer/delta/piece_index.h"
#include "services/transfer/delta/recipe.h"

#define SEARCH_HINTS 32
#define SEARCH_SHIFTS_MAX 4

struct search {
    /* Set these four, and call search_init. `once` says that these bytes are not wanted again. */
    bool (*read)(void *context, uint8_t *out, uint64_t offset, size_t size, bool once);
    void *context;
    uint64_t old_size, new_size;

    atomic_uint lost_landmarks; /* in a row */
    pthread_mutex_t lock;
    pthread_cond_t indexed;
    struct search_hint {
        uint64_t offset; /* of the new file, where something was last found with this shift */
        int64_t shift;
    } hints[SEARCH_HINTS];
    size_t hints_made;
    struct piece_index index;
    uint64_t claimed;  /* all before this is in the index, or being cut for it */
    unsigned indexers; /* threads that are doing that */
};

/* Start from {0}. */
struct search_space {
    struct buffer bytes;
    struct pieces old;
};

void search_init(struct search *search);
void search_free(struct search *search);
void search_space_free(struct search_space *space);

/* Gives the shifts at which the data at `offset` may be, the likeliest first, and their number.
 * `landmark` is a piece of that data, or NULL. */
size_t search_locate(struct search *search, struct search_space *space, uint64_t offset,
                     const struct piece *landmark, int64_t shifts[SEARCH_SHIFTS_MAX]);
/* Adds to the recipe those of the pieces that it finds. */
void search_pieces(struct search *search, struct search_space *space, enum piece_level level,
                   const struct pieces *pieces, struct recipe *recipe);
