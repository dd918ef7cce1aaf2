#include "services/mesh/ike/allowance.h"

bool allowance_spend(int64_t *allowance, int64_t now, int64_t every, int64_t burst)
{
    int64_t whole_at = (*allowance > now ? *allowance : now) + every;
    if (whole_at > now + every * burst)
        return false;
    *allowance = whole_at;
    return true;
}
