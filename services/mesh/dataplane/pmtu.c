#include "services/mesh/dataplane/pmtu.h"

#define NONE_FAILED (TUNNEL_MTU + 1)
#define STEP 4         /* ESP pads to this, after two bytes of its own */
#define BASE_IPV4 1218 /* 1,280 bytes outside */
#define BASE_IPV6 1198 /* likewise */
#define GAP_MS 10      /* between rounds, and for a probe that the small one has overtaken */
#define PROBE_TIMER_MS 1000
#define SILENCE_DOUBLINGS 3 /* of that timer, for a peer that has answered */
#define NEVER_DOUBLINGS 9   /* for one that has not */

static void begin_search(struct pmtu *pmtu, size_t low, size_t high)
{
    pmtu->low = low;
    pmtu->high = high;
    pmtu->searching = true;
    pmtu->stepped = false;
    pmtu->losses = 0;
}

void pmtu_start(struct pmtu *pmtu, int family, int64_t now)
{
    *pmtu = (struct pmtu){.mtu = pmtu->mtu ? pmtu->mtu : TUNNEL_MTU,
                          .base = family == AF_INET ? BASE_IPV4 : BASE_IPV6,
                          .round = pmtu->round,
                          .due = now + GAP_MS,
                          .raise_ms = PMTU_RAISE_MIN_MS};
    begin_search(pmtu, 0, NONE_FAILED);
}

/* Most paths take the largest size, and most of the rest have exactly 1,280 bytes. 0 when the
 * search is over. */
static size_t next_size(const struct pmtu *pmtu)
{
    if (pmtu->high == NONE_FAILED)
        return pmtu->low < TUNNEL_MTU ? TUNNEL_MTU : 0;
    if (pmtu->low < pmtu->base && pmtu->base < pmtu->high)
        return pmtu->base;
    size_t low = pmtu->low ? pmtu->low : PMTU_MIN;
    if (low + STEP >= pmtu->high)
        return 0;
    if (pmtu->low >= pmtu->base && !pmtu->stepped)
        return low + STEP;
    return low + (pmtu->high - low + STEP) / (2 * (size_t)STEP) * STEP;
}

/* Congestion can pass for a narrow path, so the first try at a larger size comes soon. */
static void conclude(struct pmtu *pmtu, bool arrived, int64_t now)
{
    size_t size = pmtu->probing;
    pmtu->stepped |= size == pmtu->low + STEP;
    pmtu->losses = 0;
    if (arrived) {
        pmtu->low = size;
    } else if (pmtu->searching) {
        pmtu->high = size;
    } else { /* a black hole (4.3) */
        pmtu->raise_ms = PMTU_RAISE_MIN_MS;
        begin_search(pmtu, 0, size);
    }
    pmtu->mtu = pmtu->low ? pmtu->low : pmtu->base < pmtu->high ? pmtu->base : PMTU_MIN;
    if (pmtu->searching && !next_size(pmtu)) {
        pmtu->searching = false;
        pmtu->raise_at = pmtu->low < TUNNEL_MTU ? now + pmtu->raise_ms : INT64_MAX;
        pmtu->raise_ms =
            2 * pmtu->raise_ms < PMTU_RAISE_MAX_MS ? 2 * pmtu->raise_ms : PMTU_RAISE_MAX_MS;
    }
    pmtu->due = now + (pmtu->searching ? GAP_MS : PMTU_CONFIRM_MS);
}

/* A peer that never answers could not join pieces, so its packets stay whole. */
static void close_round(struct pmtu *pmtu, int64_t now)
{
    if (!pmtu->small_heard && ++pmtu->silences >= PMTU_PROBES_MAX && !pmtu->answered)
        pmtu->mtu = TUNNEL_MTU;
    if (pmtu->small_heard && ++pmtu->losses == PMTU_PROBES_MAX)
        conclude(pmtu, false, now);
    pmtu->probing = 0;
}

static bool is_confirming(const struct pmtu *pmtu, bool busy)
{
    return pmtu->low && (busy || pmtu->losses || pmtu->probing);
}

size_t pmtu_tick(struct pmtu *pmtu, bool busy, int64_t now)
{
    if (pmtu->probing && now >= pmtu->due)
        close_round(pmtu, now);
    if (now < pmtu->due)
        return 0;
    if (!pmtu->searching && !pmtu->losses && now >= pmtu->raise_at)
        begin_search(pmtu, pmtu->low, NONE_FAILED);
    if (!pmtu->searching && !is_confirming(pmtu, busy))
        return 0;
    unsigned most = pmtu->answered ? SILENCE_DOUBLINGS : NEVER_DOUBLINGS;
    pmtu->due = now + (PROBE_TIMER_MS << (pmtu->silences < most ? pmtu->silences : most));
    pmtu->round++;
    pmtu->small_heard = false;
    return pmtu->probing = pmtu->searching ? next_size(pmtu) : pmtu->low;
}

int64_t pmtu_next(const struct pmtu *pmtu, bool busy)
{
    bool active = pmtu->searching || is_confirming(pmtu, busy);
    return active || pmtu->due > pmtu->raise_at ? pmtu->due : pmtu->raise_at;
}

void pmtu_answered(struct pmtu *pmtu, uint32_t round, size_t size, int64_t now)
{
    if (!pmtu->probing || round != pmtu->round)
        return;
    pmtu->answered = true;
    pmtu->silences = 0;
    if (size == pmtu->probing) {
        conclude(pmtu, true, now);
        pmtu->probing = 0;
    } else if (!pmtu->small_heard) {
        pmtu->small_heard = true;
        pmtu->due = now + GAP_MS;
    }
}

/* The first round may have come before the peer had its keys. */
void pmtu_probed(struct pmtu *pmtu, int64_t now)
{
    int64_t soon = now + PROBE_TIMER_MS / 4;
    if (pmtu->probing && !pmtu->answered && !pmtu->silences && pmtu->due > soon)
        pmtu->due = soon;
}
