#include "services/mesh/dataplane/codel.h"

#include <math.h>

/* RFC 8289 5.5. A queue that stood a moment ago resumes at the rate that cured it. */
static void start_dropping(struct codel *codel, int64_t now_ns, int64_t interval_ns)
{
    uint32_t last = codel->drops - codel->earlier_drops;
    bool recent = now_ns - codel->next_drop_ns < 16 * interval_ns;
    codel->drops = codel->earlier_drops = recent && last > 1 ? last : 1;
    codel->next_drop_ns = now_ns;
    codel->dropping = true;
}

bool codel_wants_drop(struct codel *codel, bool late, int64_t now_ns, int64_t interval_ns)
{
    if (!late) {
        codel->late_until_ns = 0;
        codel->dropping = false;
        return false;
    }
    if (!codel->late_until_ns)
        codel->late_until_ns = now_ns + interval_ns;
    if (now_ns < (codel->dropping ? codel->next_drop_ns : codel->late_until_ns))
        return false;
    if (codel->dropping)
        codel->drops += codel->drops < UINT32_MAX;
    else
        start_dropping(codel, now_ns, interval_ns);
    codel->next_drop_ns += (int64_t)((double)interval_ns / sqrt(codel->drops));
    return true;
}
