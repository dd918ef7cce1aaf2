/* Longest-prefix match for one family: by destination first, then by source (RFC 9079 4). */
#pragma once

#include "services/mesh/forward/bits.h"
#include "services/mesh/forward/types.h"

struct lpm {
    struct lpm_node *destinations, *sources;
    uint32_t destination_count;
};

struct lpm_match {
    bool found;
    unsigned port; /* FORWARD_DROP unless found */
    unsigned to_length, from_length;
};

/* Takes the routes of `family`. Of two for the same prefixes, the first holds. */
void lpm_build(struct lpm *lpm, int family, const struct forward_route *routes, size_t count);
void lpm_free(struct lpm *lpm);
/* Passes over the routes whose destination is shorter than `shortest` bits. */
struct lpm_match lpm_find(const struct lpm *lpm, struct bits to, struct bits from,
                          unsigned shortest);
