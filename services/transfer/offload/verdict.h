/* Whether the card may be erased, and the sentence that says so. No I/O. */
#pragma once

#include "services/transfer/offload/copy.h"

#define VERDICT_COPIES_NEEDED 2 /* unless only one was asked for */

struct erase_verdict {
    size_t copies; /* that are verified, and are each on a device of their own */
    const char *text;
    struct error why_not; /* has a fault unless the card may be erased */
};

/* Once every copy is over. `failure` is what stopped the job as a whole, or NULL. */
struct erase_verdict verdict_judge(const struct offload *offload, const struct error *failure,
                                   struct arena *arena);
/* Why a verified copy adds nothing to the count, or NULL. */
const char *verdict_discount(const struct offload *offload, const struct copy *copy,
                             struct arena *arena);
