#include "lib/net/send_rate.h"

#define DRAIN_TO_US 8000
#define DRAIN_ROUNDS 3
#define DEEPEST_CUT 0.7
#define BEST_RATE_ROUNDS 32 /* it loses one part in this many each round */
#define SILENT_ROUNDS 2
#define GROWTH_LEAST_PERCENT 1
#define GROWTH_MOST_PERCENT 32
/* A queue of our own has shrunk by then. */
#define CUTS_TO_JUDGE 6
/* A limit this far under the peak for that many rounds is costing the job its wire. */
#define YIELD_PERCENT 87
#define YIELD_ROUNDS 10
#define GOOD_ROUNDS 100 /* after which an earlier pause is forgotten */
#define PAUSE_LEAST_US 2500000
#define PAUSE_MOST_US 40000000

static uint64_t least(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static uint64_t most(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

/* Another program is keeping the queue long, or the path has become longer, or its delay varies by
 * itself. To go on yielding would starve the job, so TCP competes unhindered for a while. */
static void pause_limit(struct send_rate *limit)
{
    int64_t pause = limit->pause_us ? 2 * limit->pause_us : PAUSE_LEAST_US;
    pause = pause < PAUSE_MOST_US ? pause : PAUSE_MOST_US;
    *limit = (struct send_rate){.pause_us = pause, .left_us = pause};
}

/* A radio that is silent for a moment looks like a slow wire, and is as fast as ever afterwards. */
static uint64_t usual_rate(const struct send_rate *limit)
{
    return limit->best_rate / 20 * 19;
}

static void cut(struct send_rate *limit, const struct send_round *round)
{
    if (!limit->cuts++ || round->queue_us > limit->longest_queue_us)
        limit->longest_queue_us = round->queue_us;
    if (limit->cuts > CUTS_TO_JUDGE) {
        limit->cuts = 0;
        if (round->queue_us > limit->longest_queue_us * 4 / 5) {
            pause_limit(limit);
            return;
        }
    }
    /* While there is a queue, what arrives is all that the wire carries. */
    uint64_t carried = round->rate;
    if (limit->cuts <= SILENT_ROUNDS && carried < usual_rate(limit))
        carried = usual_rate(limit);
    double factor =
        1 - (double)(round->queue_us - DRAIN_TO_US) / (double)(DRAIN_ROUNDS * round->length_us);
    uint64_t rate = (uint64_t)((double)carried * (factor > DEEPEST_CUT ? factor : DEEPEST_CUT));
    limit->rate =
        most(most(rate, (uint64_t)((double)limit->best_rate * DEEPEST_CUT)), SEND_RATE_LEAST);
    limit->growth_percent = 0;
}

static void grow(struct send_rate *limit, const struct send_round *round)
{
    bool empty = round->queue_us < SEND_RATE_FULL_US;
    unsigned percent =
        empty && limit->growth_percent ? 2 * limit->growth_percent : GROWTH_LEAST_PERCENT;
    limit->growth_percent = percent < GROWTH_MOST_PERCENT ? percent : GROWTH_MOST_PERCENT;
    limit->rate += limit->rate / 100 * limit->growth_percent;
    if (limit->rate < usual_rate(limit))
        limit->rate = usual_rate(limit);
    /* Something else holds the rate down. */
    if (limit->rate > 4 * round->rate + SEND_RATE_LEAST)
        limit->rate = 0;
}

/* While a queue of our own drains the limit is low too, but as much arrives as ever. */
static bool yields_too_much(struct send_rate *limit, const struct send_round *round)
{
    uint64_t low = limit->peak_rate / 100 * YIELD_PERCENT;
    if (limit->rate && limit->rate < low && round->rate < low)
        limit->yields++;
    else if (limit->yields)
        limit->yields--;
    return limit->yields > YIELD_ROUNDS;
}

/* Returns the rate that held for two rounds: one alone may be a burst of late acknowledgements. */
static uint64_t note_rate(struct send_rate *limit, uint64_t rate)
{
    uint64_t twice = least(rate, limit->earlier[0]), thrice = least(twice, limit->earlier[1]);
    limit->earlier[1] = limit->earlier[0];
    limit->earlier[0] = rate;
    limit->best_rate -= limit->best_rate / BEST_RATE_ROUNDS;
    if (twice > limit->best_rate)
        limit->best_rate = twice;
    if (thrice > limit->peak_rate)
        limit->peak_rate = thrice;
    return twice;
}

void send_rate_update(struct send_rate *limit, const struct send_round *round)
{
    uint64_t twice = note_rate(limit, round->rate);
    /* The first limit waits until TCP has shown what the wire carries. */
    bool starting = !limit->rate && (round->rate > limit->peak_rate + limit->peak_rate / 2 ||
                                     round->queue_us < SEND_RATE_FIRST_US);
    if (limit->best_rate > SEND_RATE_MOST) {
        limit->rate = 0;
    } else if (limit->left_us > 0) {
        limit->left_us -= round->length_us;
    } else if (!round->backlog || starting) {
        limit->cuts = 0;
    } else if (yields_too_much(limit, round)) {
        pause_limit(limit);
    } else if (round->queue_us > SEND_RATE_TARGET_US) {
        cut(limit, round);
    } else {
        limit->cuts = 0;
        if (++limit->good_rounds > GOOD_ROUNDS)
            limit->pause_us = 0;
        limit->rate = most(limit->rate, twice);
        grow(limit, round);
    }
}
