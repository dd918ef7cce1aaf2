/* Turns what the services report into findings with advice. No I/O. Start from {.arena = ...}. */
#pragma once

#include "proto/messages.h"

#define DIAGNOSIS_FULL_BYTES ((uint64_t)1 << 20)
#define DIAGNOSIS_LOW_BYTES ((uint64_t)1 << 30)

enum finding_level {
    FINDING_OK,
    FINDING_WARNING, /* it works, but worse than it could */
    FINDING_PROBLEM,
};

struct finding {
    struct finding *next;
    enum finding_level level;
    const char *subject, *text;
    const char *advice; /* "" when all is well */
};

struct diagnosis {
    struct arena *arena;
    bool macos; /* the advice is for this machine, and must fit it */
    struct finding *first, *last;
    size_t counts[FINDING_PROBLEM + 1];
};

/* `subject` and `advice` must outlive the diagnosis. */
void diagnosis_add(struct diagnosis *self, enum finding_level level, const char *subject,
                   const char *advice, const char *format, ...)
    __attribute__((format(printf, 5, 6)));

/* How to give an interface an address; and how to let Fourwire into a folder that macOS withholds.
 */
const char *diagnosis_address_advice(const struct diagnosis *self, const char *interface);
#define DIAGNOSIS_WITHHELD_ADVICE                                                                \
    "macOS withholds that folder. Allow it in System Settings > Privacy & Security > Files and " \
    "Folders, or Full Disk Access, for the terminal that ran `fourwire up`, or for fourwire if " \
    "it "                                                                                        \
    "is a service. Then restart the node."

/* A mesh that is not ready is left to meshcheck_service. */
void diagnosis_stack(struct diagnosis *self, const struct msg_stack *stack);
void diagnosis_links(struct diagnosis *self, const struct msg_view *view);
/* The route must have waited for every candidate. */
void diagnosis_route(struct diagnosis *self, const struct msg_route *route);
/* `peer` is "" for this node's own inbox. */
void diagnosis_inbox(struct diagnosis *self, const char *peer,
                     const struct msg_peer_status *status);
