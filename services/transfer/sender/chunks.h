/* The queue that streams pull chunks from: the files that are open, and the chunks that have to be
 * sent again. Part of the ledger. No I/O. */
#pragma once

#include "services/transfer/sender/item.h"

struct chunks {
    TAILQ_HEAD(, spread) cutting;
    struct spread *slots[LIMIT_SLOTS];
    size_t open;
    struct request *again; /* lowest offset last */
    size_t again_count, again_capacity;
    uint64_t size;   /* of a chunk */
    size_t open_max; /* at most LIMIT_SLOTS */
    /* Like disk_extent. */
    uint64_t (*extent)(int fd, uint64_t offset, uint64_t size, bool *hole);
};

/* Whether one more file should be opened: there is a slot, and those open will not last long. */
bool chunks_want_file(const struct chunks *chunks);
/* Gives the item a spread and a slot. */
void chunks_open(struct chunks *chunks, struct item *item);
/* The receiver is ready: start cutting. */
void chunks_begin(struct chunks *chunks, struct spread *spread);
/* Cuts no more from it, and forgets its chunks that wait to be sent again. */
void chunks_stop(struct chunks *chunks, struct spread *spread);
void chunks_close(struct chunks *chunks, struct spread *spread);
void chunks_free(struct chunks *chunks);

bool chunks_take(struct chunks *chunks, struct request *out);
void chunks_put_back(struct chunks *chunks, const struct request *request);
/* True when nothing is left to cut from it, or ever will be. */
bool chunks_are_cut(struct chunks *chunks, struct spread *spread);
