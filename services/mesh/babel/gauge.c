/* A moving average follows jitter and queues, and routes would follow it. Here the round trip
 * stands still until a run of samples lies wholly to one side, further off than jitter explains.
 * RFC 9616 4 leaves the method to the implementation. */
#include "services/mesh/babel/gauge.h"

#include <stdlib.h>
#include <string.h>

#define RECENT 3

void gauge_reset(struct gauge *gauge)
{
    *gauge = (struct gauge){.rtt = -1, .slower.since = NEVER, .lossier.since = NEVER};
}

void gauge_forget_rtt(struct gauge *gauge)
{
    gauge->count = gauge->settled = 0;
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
static int64_t jitter_of_last(const struct gauge *gauge, unsigned count)
{
    int32_t steps[RTT_SAMPLES] = {0};
    for (unsigned i = 1; i < count; i++)
        steps[i - 1] = abs(gauge->samples[i] - gauge->samples[i - 1]);
    return median(steps, count - 1);
}

static int64_t tolerance(const struct gauge *gauge)
{
    return MS / 2 + gauge->rtt / 50;
}

/* How far the last `run` samples all lie above (side 1) or below (-1) the tolerance. */
static int64_t clearance(const struct gauge *gauge, unsigned run, int side)
{
    int64_t least = gauge->count < run ? 0 : NEVER;
    for (unsigned i = 0; i < run; i++)
        least = earlier(least, side * (gauge->samples[i] - gauge->rtt));
    return least - tolerance(gauge);
}

/* The length of the run that shows a move to that side, or 0. A small move needs a long one. A
 * short run's own jitter counts too, in case there was none before. */
static unsigned moved_by(const struct gauge *gauge, unsigned short_run, int side)
{
    int64_t clear = clearance(gauge, short_run, side);
    if (clear > 4 * gauge->jitter && clear > 6 * jitter_of_last(gauge, short_run))
        return short_run;
    return clearance(gauge, RTT_RUN_LONG, side) > gauge->jitter ? RTT_RUN_LONG : 0;
}

static bool is_busy(const struct gauge *gauge, int64_t now)
{
    return now < gauge->busy_until;
}

/* Traffic that flees its own queue takes the queue along, and flees again. */
static bool believe(const struct gauge *gauge, struct gauge_doubt *doubt, int64_t wait, int64_t now)
{
    doubt->since = earlier(doubt->since, now);
    if (is_busy(gauge, now) &&
        now - doubt->since < (now < doubt->fooled_until ? BUSY_WAIT_FOOLED : wait))
        return false;
    doubt->since = NEVER;
    doubt->on_trial = is_busy(gauge, now);
    return true;
}

/* The first evidence from an idle link tells whose fault it was. */
static void judge(const struct gauge *gauge, struct gauge_doubt *doubt, bool still_bad, int64_t now)
{
    if (!doubt->on_trial || is_busy(gauge, now))
        return;
    doubt->on_trial = false;
    if (!still_bad)
        doubt->fooled_until = now + FOOLED_MEMORY;
}

static void move(struct gauge *gauge, unsigned run)
{
    gauge->rtt = median(gauge->samples, run);
    gauge->settled = run;
}

/* A first estimate rests on few samples. It is revised each time that their number doubles. */
static void settle(struct gauge *gauge, int64_t now)
{
    if (gauge->settled == RTT_SAMPLES)
        return;
    gauge->settled++;
    if (gauge->settled & (gauge->settled - 1))
        return;
    int64_t rtt = median(gauge->samples, gauge->settled);
    if (gauge->settled == 1 || rtt < gauge->rtt - tolerance(gauge) ||
        (rtt > gauge->rtt + tolerance(gauge) && !is_busy(gauge, now)))
        gauge->rtt = rtt;
}

void gauge_rtt(struct gauge *gauge, int64_t sample, int64_t now)
{
    memmove(gauge->samples + 1, gauge->samples, sizeof gauge->samples - sizeof *gauge->samples);
    gauge->samples[0] = (int32_t)earlier(sample, STAMP_AGE_MAX);
    gauge->count += gauge->count < RTT_SAMPLES;
    gauge->jitter = jitter_of_last(gauge, gauge->count);
    judge(gauge, &gauge->slower, sample > (gauge->rtt + gauge->rtt_before) / 2, now);
    settle(gauge, now);
    unsigned down = moved_by(gauge, RTT_RUN_DOWN, -1), up = moved_by(gauge, RTT_RUN_UP, 1);
    if (down)
        move(gauge, down);
    if (!up) {
        gauge->slower.since = NEVER;
        return;
    }
    bool like_a_queue = median(gauge->samples, up) - gauge->rtt <= BUSY_QUEUE;
    if (believe(gauge, &gauge->slower, like_a_queue ? BUSY_WAIT_QUEUE : BUSY_WAIT_DELAY, now)) {
        gauge->rtt_before = gauge->rtt;
        move(gauge, up);
    }
}

void gauge_probe(struct gauge *gauge, bool answered, int64_t now)
{
    gauge->loss += (!answered - gauge->loss) / LOSS_WEIGHT;
    if (!answered || gauge->loss < LOSS_CLEAN)
        judge(gauge, &gauge->lossier, !answered, now);
    if (gauge->loss < LOSS_CLEAN) {
        gauge->loss_believed = 0;
        gauge->lossier.on_trial = false;
    } else if (gauge->loss_believed > 0) {
        if (gauge->loss > gauge->loss_believed * 1.5 ||
            (gauge->loss > LOSS_BAD && gauge->loss < gauge->loss_believed / 2))
            gauge->loss_believed = gauge->loss;
    } else if (gauge->loss < LOSS_BAD) {
        gauge->lossier.since = NEVER;
    } else if (believe(gauge, &gauge->lossier, BUSY_WAIT_LOSS, now)) {
        gauge->loss_believed = gauge->loss;
    }
}

void gauge_carried(struct gauge *gauge, uint64_t bytes, int64_t now)
{
    int64_t passed = now - gauge->carried_at;
    if (passed < HELLO_INTERVAL / 2)
        return;
    if (gauge->carried_at && bytes > gauge->carried &&
        bytes - gauge->carried > (uint64_t)(passed / MS * BUSY_BYTES_PER_SECOND / 1000))
        gauge->busy_until = now + BUSY_LINGER;
    gauge->carried = bytes;
    gauge->carried_at = now;
}

void gauge_outage(struct gauge *gauge, int64_t now)
{
    if (now > gauge->probation_until + OUTAGE_MEMORY)
        gauge->outages = 0;
    gauge->probation_until = now + (PROBATION << gauge->outages);
    gauge->outages += gauge->outages < PROBATION_DOUBLINGS;
}

void gauge_inherit(struct gauge *gauge, const struct gauge *old, bool was_out, int64_t now)
{
    gauge->outages = old->outages;
    gauge->probation_until = old->probation_until;
    if (!was_out)
        return;
    gauge_outage(gauge, now);
    if (gauge->outages == 1) /* most likely a restart, which is no fault of the link */
        gauge->probation_until = now;
}

int64_t gauge_recent_rtt(const struct gauge *gauge)
{
    return median(gauge->samples, gauge->count < RECENT ? gauge->count : RECENT);
}

/* Nothing up to COST_FREE_RTT, and the full price from twice that. */
unsigned gauge_rtt_cost(const struct gauge *gauge)
{
    int64_t priced = later(0, earlier(gauge->rtt, 2 * (gauge->rtt - COST_FREE_RTT)));
    return (unsigned)earlier(priced * COST_PER_MS / MS, COST_RTT_MAX);
}

unsigned gauge_rxcost(const struct gauge *gauge, int64_t now)
{
    return COST_HOP + (now < gauge->probation_until ? COST_PROBATION : 0) +
           (unsigned)earlier((int64_t)(gauge->loss_believed * COST_TOTAL_LOSS), COST_LOSS_MAX);
}
