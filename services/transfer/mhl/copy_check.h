/* Compares what is in a card's place at a destination with the card's entries: before the copy, to
 * recognise another card of the same name, and after it, to see that all is there and nothing else.
 */
#pragma once

#include "services/transfer/disk/provenance.h"
#include "services/transfer/job/job.h"
#include "services/transfer/mhl/history.h"

struct copy_check {
    const struct job *job;
    struct folder *folder;         /* its root is the copy */
    const char *path;              /* of that root, absolute */
    const char *name;              /* of the copy in the job's destination; "" for loose files */
    struct provenance *provenance; /* in the inbox, where a peer may learn only of its own files */
    struct inventory *card;
    struct observer *observer;
    struct inventory found; /* the caller frees it */
};

/* Both fail with CAUSE_DIFFERS for another card, and with CAUSE_LOCKED while that cannot be told.
 */

/* Gives samples of the files that are there, for the caller to compare with the card. */
bool copy_check_before(struct copy_check *check, struct msg_folder_answer *answer,
                       struct arena *arena, struct error *error);
/* A `._` file that became attributes loses its hashes in `card`. */
bool copy_check_after(struct copy_check *check, struct error *error);

/* Sets the digest of a sample of a file that has `size` bytes. */
bool copy_check_sample(struct folder *folder, const char *path, uint64_t size,
                       struct msg_card_sample *sample, struct error *error);
/* Whether the copy's file may differ from the card's, because it is written to at the destination.
 */
bool copy_check_may_differ(const char *path);
