/* Which of the router's candidates a job should take up. A wire that has failed the job must work
 * for a while before it is trusted again, and twice as long after each failure, so a loose cable
 * cannot make the job flap. No I/O. Start from {0}. */
#pragma once

#include "services/transfer/client/connector.h"

#define FAILOVER_HOLD_MS 2000
#define FAILOVER_HOLD_MAX_MS 32000

struct failover {
    struct {
        char interface[LIMIT_INTERFACE + 1];
        int64_t hold_ms, working_since;
    } wires[LIMIT_JOB_WIRES];
    size_t count;
};

void failover_lost(struct failover *failover, const char *interface);
/* A link has changed, so what was seen working before does not count. */
void failover_links_changed(struct failover *failover);

/* Fills `out` with the wires to begin using, beside or in place of those `in_use`, and returns how
 * many. `only` names the one interface allowed, or is "". */
size_t failover_pick(struct failover *failover, const struct msg_route *route, bool bond,
                     const char *only, const struct connector *in_use, size_t in_use_count,
                     int64_t now, struct connector out[LIMIT_WIRES]);
/* True if the route now demands TLS on a wire that is in plain use. */
bool failover_forbids(const struct msg_route *route, const struct connector *in_use);
/* Whether `old` should go, now that `fresh` works. */
bool failover_replaces(const struct connector *fresh, const struct connector *old, bool bond);
