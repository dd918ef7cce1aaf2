/* The scheduler's large files: divides those that are open into chunks, counts the answers, and
 * keeps the chunks that must be sent again. No I/O. */
#pragma once

#include "services/transfer/delta/strategy.h"
#include "services/transfer/sender/item.h"

/* How often the same data is sent before its file fails as corrupt. */
#define CHUNKS_TRIES_MAX 8
/* A smaller file is sent whole sooner than the rounds of a delta would take. */
#define CHUNKS_DELTA_MIN ((uint64_t)32 << 10)

struct chunks {
    TAILQ_HEAD(, open_file) active; /* files with chunks that have not been taken yet */
    struct open_file *slots[LIMIT_SLOTS];
    size_t open, open_max;
    struct request *again; /* lowest offset last */
    size_t again_count, again_capacity;
    uint64_t size;           /* of a chunk */
    uint64_t room;           /* of the next, at most, as fair_share_chunk gives it */
    struct msg_tally *tally; /* the job's */
    bool deltas;             /* the receiver has FEATURE_DELTAS */
    bool direct;             /* no other wire lies beyond the one that an answer came over */
    struct strategy strategy;
    /* Like disk_extent. */
    uint64_t (*extent)(int fd, uint64_t offset, uint64_t size, bool *hole);
};

/* Whether one more file should be opened: there is a slot, and those open will not last long. */
bool chunks_want_file(const struct chunks *chunks);
/* Whether an item that fits one frame should go in chunks all the same, for a delta. */
bool chunks_want_delta(const struct chunks *chunks, const struct item *item);
/* Gives the item a `file` and a slot. */
void chunks_open(struct chunks *chunks, struct item *item);
/* With the receiver's answer to STEP_OPEN: the file's chunks may now be taken. */
void chunks_begin(struct chunks *chunks, struct open_file *file, const struct answer *answer);
/* Sends no more of the file. The first such answer stays as its `failure`. */
void chunks_give_up(struct chunks *chunks, struct open_file *file, const struct answer *answer);
void chunks_close(struct chunks *chunks, struct open_file *file);
void chunks_free(struct chunks *chunks);

bool chunks_take(struct chunks *chunks, struct request *out);
/* How many bytes of the file the request carries. */
uint64_t chunks_data_size(const struct request *request);
/* How much of a stream's batch it takes up. */
uint64_t chunks_weight(const struct request *request);
/* False if it will not be sent again, because its file was given up. */
bool chunks_put_back(struct chunks *chunks, const struct request *request);
/* False if it will be sent again. */
bool chunks_answer(struct chunks *chunks, struct request request, const struct answer *answer);
/* True when no chunk of the file is left to be taken for the first time. */
bool chunks_all_taken(struct chunks *chunks, struct open_file *file);
