/* Decides, for one call, which probes to start and whether the route is known. No I/O; times are
 * in ms. */
#pragma once

#include "services/router/probe_cache.h"

#define CHOICE_BEST_KEPT_MS 300000 /* how long a success on the best wire is used */
#define CHOICE_KEPT_MS 3000        /* and any other result */
#define CHOICE_SHARE_MS 250        /* a probe still under way that is this young counts as fresh */
#define CHOICE_FAN_OUT_MS 50       /* lower wires are left alone for this long */

struct choice_request {
    int64_t asked;
    bool fresh, all;
    bool thorough; /* for a person: shares no probe, and waits for every one */
    struct strings avoid;
};

struct choice {
    enum probe_state
        states[LIMIT_CANDIDATES];     /* each candidate's; untried if its result is too old */
    bool start[LIMIT_CANDIDATES];     /* probe these now */
    const struct probe_entry *winner; /* the first that is ok so far, or NULL */
    bool settled;                     /* nothing is left to wait for */
};

void choice_make(const struct probe_cache *cache, const struct choice_request *request, int64_t now,
                 struct choice *out);
/* Whether there is no winner, but waiting may bring one. */
bool choice_may_answer(const struct probe_cache *cache, const struct choice *choice);
/* Discards the successes of the candidates that the caller found dead, for later calls too. */
void choice_forget_avoided(struct probe_cache *cache, const struct choice_request *request);
