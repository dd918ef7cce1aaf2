/* A moving average follows jitter and queues, and routes would follow it. Here the round trip
 * stands still until a run of samples lies wholly to one side, further off than jitter explains.
 * RFC 9616 4 leaves the method to the implementation. */
#include "services/mesh/babel/link_cost.h"

#include <stdlib.h>
#include <string.h>

#define RECENT 3

void link_cost_reset(struct link_cost *link)
{
    *link = (struct link_cost){.rtt = -1, .delay_rise.since = NEVER, .loss_rise.since = NEVER};
}

void link_cost_forget_rtt(struct link_cost *link)
{
    link->count = link->settled = 0;
}

static int64_t median(const int32_t *values, unsigned count)
{
    int32_t sorted[RTT_SAMPLES] = {0};
    for (unsigned i = 0; i < count; i++) {
        unsigned at = i;
        for (; at && sorted[at - 1] > values[i]; at--)
            sorted[at] = sorted[at - 1];
        sorted[at] = values[i];
    }
    return count ? ((int64_t)sorted[(count - 1) / 2] + sorted[count / 2]) / 2 : 0;
}

/* From the steps between samples, of which a change of path makes only one large. */
static int64_t jitter_of_last(const struct link_cost *link, unsigned count)
{
    int32_t steps[RTT_SAMPLES] = {0};
    for (unsigned i = 1; i < count; i++)
        steps[i - 1] = abs(link->samples[i] - link->samples[i - 1]);
    return median(steps, count - 1);
}

static int64_t tolerance(const struct link_cost *link)
{
    return MS / 2 + link->rtt / 50;
}

/* How far the last `run` samples all lie above (side 1) or below (-1) the tolerance. */
static int64_t clearance(const struct link_cost *link, unsigned run, int side)
{
    int64_t least = link->count < run ? 0 : NEVER;
    for (unsigned i = 0; i < run; i++)
        least = earlier(least, side * (link->samples[i] - link->rtt));
    return least - tolerance(link);
}

/* The length of the run that shows a move to that side, or 0. A small move needs a long one. A
 * short run's own jitter counts too, in case there was none before. */
static unsigned moved_by(const struct link_cost *link, unsigned short_run, int side)
{
    int64_t clear = clearance(link, short_run, side);
    if (clear > 4 * link->jitter && clear > 6 * jitter_of_last(link, short_run))
        return short_run;
    return clearance(link, RTT_RUN_LONG, side) > link->jitter ? RTT_RUN_LONG : 0;
}

static bool is_busy(const struct link_cost *link, int64_t now)
{
    return now < link->busy_until;
}

/* Traffic that is rerouted away from its own queue builds another there, and would move again. */
static bool accept_rise(const struct link_cost *link, struct link_cost_rise *rise, int64_t wait,
                        int64_t now)
{
    rise->since = earlier(rise->since, now);
    if (is_busy(link, now) &&
        now - rise->since < (now < rise->self_caused_until ? BUSY_WAIT_SELF_CAUSED : wait))
        return false;
    rise->since = NEVER;
    rise->unconfirmed = is_busy(link, now);
    return true;
}

/* The first measurement on the idle link shows whether its own traffic was the cause. */
static void confirm_rise(const struct link_cost *link, struct link_cost_rise *rise, bool still_bad,
                         int64_t now)
{
    if (!rise->unconfirmed || is_busy(link, now))
        return;
    rise->unconfirmed = false;
    if (!still_bad)
        rise->self_caused_until = now + SELF_CAUSED_MEMORY;
}

static void set_rtt(struct link_cost *link, unsigned run)
{
    link->rtt = median(link->samples, run);
    link->settled = run;
}

/* A first estimate rests on few samples. It is revised each time that their number doubles. */
static void refine_estimate(struct link_cost *link, int64_t now)
{
    if (link->settled == RTT_SAMPLES)
        return;
    link->settled++;
    if (link->settled & (link->settled - 1))
        return;
    int64_t rtt = median(link->samples, link->settled);
    if (link->settled == 1 || rtt < link->rtt - tolerance(link) ||
        (rtt > link->rtt + tolerance(link) && !is_busy(link, now)))
        link->rtt = rtt;
}

void link_cost_add_rtt(struct link_cost *link, int64_t sample, int64_t now)
{
    memmove(link->samples + 1, link->samples, sizeof link->samples - sizeof *link->samples);
    link->samples[0] = (int32_t)earlier(sample, STAMP_AGE_MAX);
    link->count += link->count < RTT_SAMPLES;
    link->jitter = jitter_of_last(link, link->count);
    confirm_rise(link, &link->delay_rise, sample > (link->rtt + link->rtt_before) / 2, now);
    refine_estimate(link, now);
    unsigned down = moved_by(link, RTT_RUN_DOWN, -1), up = moved_by(link, RTT_RUN_UP, 1);
    if (down)
        set_rtt(link, down);
    if (!up) {
        link->delay_rise.since = NEVER;
        return;
    }
    bool like_a_queue = median(link->samples, up) - link->rtt <= BUSY_QUEUE;
    if (accept_rise(link, &link->delay_rise, like_a_queue ? BUSY_WAIT_QUEUE : BUSY_WAIT_DELAY,
                    now)) {
        link->rtt_before = link->rtt;
        set_rtt(link, up);
    }
}

void link_cost_add_probe(struct link_cost *link, bool answered, int64_t now)
{
    link->loss += (!answered - link->loss) / LOSS_WEIGHT;
    if (!answered || link->loss < LOSS_CLEAN)
        confirm_rise(link, &link->loss_rise, !answered, now);
    if (link->loss < LOSS_CLEAN) {
        link->loss_priced = 0;
        link->loss_rise.unconfirmed = false;
    } else if (link->loss_priced > 0) {
        if (link->loss > link->loss_priced * 1.5 ||
            (link->loss > LOSS_BAD && link->loss < link->loss_priced / 2))
            link->loss_priced = link->loss;
    } else if (link->loss < LOSS_BAD) {
        link->loss_rise.since = NEVER;
    } else if (accept_rise(link, &link->loss_rise, BUSY_WAIT_LOSS, now)) {
        link->loss_priced = link->loss;
    }
}

void link_cost_add_traffic(struct link_cost *link, uint64_t bytes, int64_t now)
{
    int64_t passed = now - link->bytes_at;
    if (passed < HELLO_INTERVAL / 2)
        return;
    if (link->bytes_at && bytes > link->bytes &&
        bytes - link->bytes > (uint64_t)(passed / MS * BUSY_BYTES_PER_SECOND / 1000))
        link->busy_until = now + BUSY_LINGER;
    link->bytes = bytes;
    link->bytes_at = now;
}

void link_cost_outage(struct link_cost *link, int64_t now)
{
    if (now > link->penalty_until + OUTAGE_MEMORY)
        link->outages = 0;
    link->penalty_until = now + (OUTAGE_PENALTY << link->outages);
    link->outages += link->outages < OUTAGE_DOUBLINGS;
}

void link_cost_inherit(struct link_cost *link, const struct link_cost *old, bool was_out,
                       int64_t now)
{
    link->outages = old->outages;
    link->penalty_until = old->penalty_until;
    if (!was_out)
        return;
    link_cost_outage(link, now);
    if (link->outages == 1) /* most likely a restart, which is no fault of the link */
        link->penalty_until = now;
}

int64_t link_cost_recent_rtt(const struct link_cost *link)
{
    return median(link->samples, link->count < RECENT ? link->count : RECENT);
}

/* Nothing up to COST_FREE_RTT, and the full cost from twice that. */
unsigned link_cost_of_rtt(const struct link_cost *link)
{
    int64_t priced = later(0, earlier(link->rtt, 2 * (link->rtt - COST_FREE_RTT)));
    return (unsigned)earlier(priced * COST_PER_MS / MS, COST_RTT_MAX);
}

unsigned link_cost_rxcost(const struct link_cost *link, int64_t now)
{
    return COST_HOP + (now < link->penalty_until ? COST_OUTAGE : 0) +
           (unsigned)earlier((int64_t)(link->loss_priced * COST_TOTAL_LOSS), COST_LOSS_MAX);
}
