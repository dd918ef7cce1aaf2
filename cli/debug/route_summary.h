/* A route as a person sees it: one candidate for each wire, however many addresses it has. No I/O.
 */
#pragma once

#include "proto/candidate.h"

/* They point into the route. */
struct route_summary {
    const struct msg_candidate *items[LIMIT_CANDIDATES];
    size_t count;
};

/* For each interface, best first, the candidate that says most about it. */
struct route_summary route_summary_of(const struct msg_route *route);

/* False for a guess, such as the link-local address of the peer's Wi-Fi tried on our cable. */
bool route_summary_is_expected(const struct msg_candidate *candidate);
