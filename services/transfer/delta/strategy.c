#include "services/transfer/delta/strategy.h"

/* What is sent unsearched is at most this part of what was searched for in vain just before. */
#define SKIP_PART 4
#define SKIP_MAX ((uint64_t)64 << 20)
/* A search that is faster than this, in bytes a millisecond, is not worth a trial. */
#define FAST_RATE 400000
#define FIRST_BURST ((uint64_t)1 << 20)
#define LAST_BURST ((uint64_t)64 << 20)
#define SENDING_PERIODS 16 /* before searching has another turn */
#define LOST_TRIALS_MAX 4
#define PAUSE_MS 1000 /* a longer time between answers counts as this */

enum strategy_choice strategy_choose(const struct strategy *strategy)
{
    if (strategy->out >= STRATEGY_WINDOW)
        return STRATEGY_WAIT;
    switch (strategy->mode) {
    case STRATEGY_SEARCHING:
        return strategy->skip ? STRATEGY_SEND : STRATEGY_SEARCH;
    case STRATEGY_DRAINING:
        return STRATEGY_WAIT;
    case STRATEGY_TRYING:
        return strategy->burst_left ? STRATEGY_SEND : STRATEGY_WAIT;
    default:
        return STRATEGY_SEND;
    }
}

static uint64_t less(uint64_t value, uint64_t by)
{
    return value > by ? value - by : 0;
}

void strategy_begin(struct strategy *strategy, enum strategy_choice choice, uint64_t size)
{
    uint64_t skip = strategy->fruitless / SKIP_PART;
    strategy->out += size;
    strategy->burst_left = less(strategy->burst_left, size);
    strategy->skip = less(strategy->skip, size);
    if (choice == STRATEGY_SEARCH && strategy->fruitless >= STRATEGY_FRUITLESS_MIN)
        strategy->skip = skip < SKIP_MAX ? skip : SKIP_MAX;
}

void strategy_note_search(struct strategy *strategy, uint64_t size, bool found_some)
{
    strategy->fruitless = found_some ? 0 : strategy->fruitless + size;
    strategy->skip = found_some ? 0 : strategy->skip;
}

static void enter(struct strategy *strategy, enum strategy_mode mode, uint64_t burst)
{
    strategy->mode = mode;
    strategy->period = (struct strategy_period){0};
    strategy->burst = strategy->burst_left = burst;
}

static void judge_searching(struct strategy *strategy, uint64_t rate)
{
    bool held_up = rate < FAST_RATE && strategy->period.search_us / 1000 >= strategy->period.ms / 2;
    strategy->search_rate = rate;
    strategy->burst_rate = strategy->periods = 0;
    enter(strategy, held_up ? STRATEGY_DRAINING : STRATEGY_SEARCHING, 0);
}

static void lose_trial(struct strategy *strategy)
{
    strategy->lost_trials += strategy->lost_trials < LOST_TRIALS_MAX;
    enter(strategy, STRATEGY_SEARCHING, 0);
}

/* Bursts double for as long as their rate grows by a quarter: until then, round trips limit them.
 */
static void judge_burst(struct strategy *strategy, uint64_t rate)
{
    if (rate > strategy->search_rate + strategy->search_rate / 4)
        enter(strategy, STRATEGY_SENDING, 0);
    else if (rate > strategy->burst_rate + strategy->burst_rate / 4 && strategy->burst < LAST_BURST)
        enter(strategy, STRATEGY_TRYING, strategy->burst * 2);
    else
        lose_trial(strategy);
    strategy->burst_rate = rate;
}

static void judge_sending(struct strategy *strategy, uint64_t rate)
{
    if (rate <= strategy->search_rate)
        lose_trial(strategy);
    else
        enter(strategy,
              ++strategy->periods < SENDING_PERIODS ? STRATEGY_SENDING : STRATEGY_SEARCHING, 0);
}

static void judge(struct strategy *strategy)
{
    uint64_t ms = strategy->period.ms, rate = strategy->period.bytes / (ms ? ms : 1);
    if (strategy->mode == STRATEGY_SEARCHING && ms >= (uint64_t)STRATEGY_PERIOD_MS
                                                          << 2 * strategy->lost_trials)
        judge_searching(strategy, rate);
    else if (strategy->mode == STRATEGY_TRYING && !strategy->burst_left && !strategy->out)
        judge_burst(strategy, rate);
    else if (strategy->mode == STRATEGY_SENDING && ms >= STRATEGY_PERIOD_MS)
        judge_sending(strategy, rate);
    if (strategy->mode == STRATEGY_DRAINING && !strategy->out)
        enter(strategy, STRATEGY_TRYING, FIRST_BURST);
}

void strategy_note_answer(struct strategy *strategy, int64_t now, uint64_t done, uint64_t search_us)
{
    uint64_t passed = strategy->last ? less((uint64_t)now, (uint64_t)strategy->last) : 0;
    /* Within a trial every moment counts, or a slow wire would pass for a faster one. */
    if (strategy->mode == STRATEGY_SEARCHING && passed > PAUSE_MS)
        passed = PAUSE_MS;
    strategy->last = now > strategy->last ? now : strategy->last;
    strategy->period.ms += passed;
    strategy->period.bytes += done;
    strategy->period.search_us += search_us;
    strategy_drop(strategy, done);
}

void strategy_drop(struct strategy *strategy, uint64_t size)
{
    strategy->out -= size;
    judge(strategy);
}
