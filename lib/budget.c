#include "lib/budget.h"

int64_t budget_spend(struct budget *budget, struct budget_rate rate, int64_t now)
{
    int64_t full_at = (budget->full_at > now ? budget->full_at : now) + rate.every_ms;
    int64_t wait = full_at - now - rate.burst * rate.every_ms;
    if (wait > 0)
        return wait;
    budget->full_at = full_at;
    return 0;
}
