#include "lib/base/ratelimit.h"

int64_t ratelimit_take(struct ratelimit *ratelimit, struct ratelimit_rate rate, int64_t now)
{
    int64_t full_at = (ratelimit->full_at > now ? ratelimit->full_at : now) + rate.every_ms;
    int64_t wait = full_at - now - rate.burst * rate.every_ms;
    if (wait > 0)
        return wait;
    ratelimit->full_at = full_at;
    return 0;
}
