/* A route as a person sees it: one way for each wire, however many addresses it has. No I/O. */
#pragma once

#include "proto/candidate.h"

#define WAYS_PROBE_MS 20000 /* for a route call that waits for every candidate */

/* They point into the route. */
struct ways {
    const struct msg_candidate *items[LIMIT_CANDIDATES];
    size_t count;
};

/* For each interface, best first, the candidate that says most about it. */
struct ways ways_of(const struct msg_route *route);

static inline bool ways_works(const struct msg_candidate *way)
{
    return candidate_works(way);
}

/* False for a guess, such as the link-local address of the peer's Wi-Fi tried on our cable. */
bool ways_is_expected(const struct msg_candidate *way);
