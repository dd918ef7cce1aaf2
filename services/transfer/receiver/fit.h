/* Refuses a job once the files that were wanted cannot fit on the destination's volume. Offers run
 * well ahead of contents, so that is early. Every figure errs in the job's favour: where too little
 * is known, it runs until the disk is full. Safe from any thread. */
#pragma once

#include "services/transfer/receiver/large_file.h"

struct fit {
    struct destination *dest;
    struct large_file *slots;
    bool knows; /* the volume's figures can be trusted */

    pthread_mutex_t lock;
    void *wanted; /* a tsearch tree of the files that have yet to arrive */
    size_t count;
    int64_t growth;    /* what they add to the volume, less what they replace */
    int64_t largest;   /* of a dry run: the most that one file needs while it is written */
    int64_t allowance; /* the growth that needs no new look at the volume until `expires` */
    int64_t free, expires;
};

void fit_init(struct fit *fit, struct destination *dest, struct large_file slots[LIMIT_SLOTS]);
void fit_free(struct fit *fit);

/* After the answer to an offer, with its folder still entered. Returns that, or VERDICT_FATAL. */
enum verdict fit_note_offer(struct fit *fit, struct recv_state *state,
                            const struct msg_entry *entry, enum verdict verdict);
/* The file has come whole, or been given up. */
void fit_note_end(struct fit *fit, const char *path);
/* Then small files must be offered too, even in a new folder, or they would not be counted. */
bool fit_is_tight(struct fit *fit);
/* At a dry run's end: fails if the real run would be refused. */
bool fit_check_plan(struct fit *fit, struct error *error);
