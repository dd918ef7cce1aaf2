/* Decides, for one call, which probes to start and whether the route is known. No I/O; times are
 * in ms. */
#pragma once

#include "services/router/ways.h"

#define CHOICE_BEST_KEPT_MS 300000 /* how long a success on the best wire is believed */
#define CHOICE_KEPT_MS 3000        /* and any other result */
#define CHOICE_SHARE_MS 250        /* a probe still under way that is this young counts as fresh */
#define CHOICE_FAN_OUT_MS 50       /* lower wires are left alone for this long */

struct wish {
    int64_t asked;
    bool fresh, all;
    bool thorough; /* for a person: shares no probe, and waits for every one */
    struct strings avoid;
};

struct choice {
    enum way_state states[LIMIT_CANDIDATES]; /* each way's, as far as this call may believe */
    bool start[LIMIT_CANDIDATES];            /* probe these now */
    const struct way *winner;                /* the first that is ok so far, or NULL */
    bool settled;                            /* nothing is left to wait for */
};

void choice_make(const struct ways *ways, const struct wish *wish, int64_t now, struct choice *out);
/* Whether there is no winner, but waiting may bring one. */
bool choice_may_answer(const struct ways *ways, const struct choice *choice);
/* Stops believing in the ways that the caller found dead, for later calls too. */
void choice_forget_avoided(struct ways *ways, const struct wish *wish);
