/* Which of the router's candidates a job should take up. A wire that has failed the job must work
 * for a while before it is trusted again, and twice as long after each failure, so a loose cable
 * cannot make the job flap. No I/O. Start from {0}. */
#pragma once

#include "services/transfer/dialler/approach.h"

#define CHOICE_HOLD_MS 2000
#define CHOICE_HOLD_MAX_MS 32000

struct choice {
    struct {
        char interface[LIMIT_INTERFACE + 1];
        int64_t hold_ms, working_since;
    } wires[LIMIT_JOB_WIRES];
    size_t count;
};

void choice_lost(struct choice *choice, const char *interface);
/* A link has changed, so what was seen working before does not count. */
void choice_doubt(struct choice *choice);

/* Fills `out` with the wires to begin using, beside or in place of those `in_use`, and returns how
 * many. `only` names the one interface allowed, or is "". */
size_t choice_pick(struct choice *choice, const struct msg_route *route, bool bond,
                   const char *only, const struct approach *in_use, size_t in_use_count,
                   int64_t now, struct approach out[LIMIT_WIRES]);
/* True if the route now demands TLS on a wire that is in plain use. */
bool choice_forbids(const struct msg_route *route, const struct approach *in_use);
/* Whether `old` should go, now that `fresh` works. */
bool choice_replaces(const struct approach *fresh, const struct approach *old, bool bond);
