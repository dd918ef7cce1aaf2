#include "services/discovery/budget.h"

int64_t budget_spend(struct budget *budget, int64_t now)
{
    int64_t full_at = (budget->full_at > now ? budget->full_at : now) + BUDGET_EVERY_MS;
    int64_t wait = full_at - now - BUDGET_BURST * BUDGET_EVERY_MS;
    if (wait > 0)
        return wait;
    budget->full_at = full_at;
    return 0;
}
