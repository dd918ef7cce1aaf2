#include "cli/ways.h"

#include <string.h>

#include "lib/node/reachability.h"

static bool was_answered(const struct msg_candidate *way)
{
    return ways_works(way) || candidate_state(way) == CANDIDATE_UNTRUSTED;
}

bool ways_is_expected(const struct msg_candidate *way)
{
    struct address address;
    /* Every peer has an overlay address, whether it runs the mesh or not. */
    if (wire_parse(way->link) == WIRE_MESH && candidate_failure(way) == FAILURE_NO_ROUTE)
        return false;
    return was_answered(way) || strcmp(way->link, way->peer_link) == 0 ||
           (address_parse(way->address, &address) && !address_is_link_local(&address));
}

static int weight(const struct msg_candidate *way)
{
    return ways_works(way) + was_answered(way) + ways_is_expected(way);
}

struct ways ways_of(const struct msg_route *route)
{
    struct ways ways = {0};
    for (size_t i = 0; i < route->candidates.count; i++) {
        const struct msg_candidate *way = &route->candidates.items[i];
        size_t place = 0;
        while (place < ways.count && strcmp(ways.items[place]->interface, way->interface) != 0)
            place++;
        if (place == ways.count)
            ways.items[ways.count++] = way;
        else if (weight(way) > weight(ways.items[place]))
            ways.items[place] = way;
    }
    return ways;
}
