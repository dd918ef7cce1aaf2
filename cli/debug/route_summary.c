#include "cli/debug/route_summary.h"

#include <string.h>

#include "lib/node/reachability.h"

static bool was_answered(const struct msg_candidate *candidate)
{
    return candidate_works(candidate) || candidate_state(candidate) == CANDIDATE_UNTRUSTED;
}

bool route_summary_is_expected(const struct msg_candidate *candidate)
{
    struct address address;
    /* Every peer has an overlay address, whether it runs the mesh or not. */
    if (wire_parse(candidate->link) == WIRE_MESH &&
        candidate_failure(candidate) == FAILURE_NO_ROUTE)
        return false;
    return was_answered(candidate) || strcmp(candidate->link, candidate->peer_link) == 0 ||
           (address_parse(candidate->address, &address) && !address_is_link_local(&address));
}

static int weight(const struct msg_candidate *candidate)
{
    return candidate_works(candidate) + was_answered(candidate) +
           route_summary_is_expected(candidate);
}

struct route_summary route_summary_of(const struct msg_route *route)
{
    struct route_summary summary = {0};
    for (size_t i = 0; i < route->candidates.count; i++) {
        const struct msg_candidate *candidate = &route->candidates.items[i];
        size_t place = 0;
        while (place < summary.count &&
               strcmp(summary.items[place]->interface, candidate->interface) != 0)
            place++;
        if (place == summary.count)
            summary.items[summary.count++] = candidate;
        else if (weight(candidate) > weight(summary.items[place]))
            summary.items[place] = candidate;
    }
    return summary;
}
