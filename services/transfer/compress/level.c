#include "services/transfer/compress/level.h"

#include <string.h>

#include "lib/base/limits.h"
#include "lib/base/memory.h"
#include "lib/base/text.h"

#define SECOND ((int64_t)1000000000)
/* A wire that takes less over a byte, 2.7 Gbit/s, is as fast as zstd's quickest level. */
#define FAST_WIRE_NS 3.0
#define SLOW_WIRE_NS 10.0
/* A level's time, as a share of the wire's, at which it is taken up and at which it is left. */
#define UP_BELOW 0.65
#define DOWN_ABOVE 1.25
#define RATIO_MAX 0.95
#define SHRINKS_WELL 0.6
#define HIGH_LEVEL 9
/* Each new level loses the context, and TCP is slow at first, so steps up are single and rare. */
#define STEP_UP_NS (SECOND / 2)
#define POOL_NS (SECOND / 20)
#define PROBE_NS (SECOND / 2)
#define HOLD_MAX (16 * SECOND)
/* A receiver that is late does not wait, so a slow wire can look fast for a while. Each moment that
 * it did wait outweighs so many in which it did not. */
#define WAIT_WEIGHT 20
#define WAIT_CREDIT_MAX (5 * SECOND)

/* With each one's processor time, as a multiple of level 1's. */
static const struct {
    int level;
    double cost;
} choices[] = {{LEVEL_NONE, 0}, {1, 1}, {3, 1.3}, {5, 2.2}, {7, 3.3}, {9, 4.5}, {13, 16}, {17, 50}};
#define FIRST_CHOICE 3

int level_parse(const char *option)
{
    uint64_t number;
    if (strcmp(option, "no") == 0)
        return LEVEL_NONE;
    return text_number(option, 1, LEVEL_MAX, &number) ? (int)number : LEVEL_AUTO;
}

void level_start_off(struct level *level)
{
    level->steps = -FIRST_CHOICE;
}

int level_current(const struct level *level)
{
    return choices[FIRST_CHOICE + level->steps].level;
}

void level_add_block(struct level *level, int used, uint64_t plain, uint64_t small, int64_t ns)
{
    for (size_t i = 1; i < COUNT_OF(choices); i++) {
        if (choices[i].level == used) {
            level->work += (double)ns / choices[i].cost;
            level->plain += (double)plain;
            level->small += (double)small;
        }
    }
}

bool level_is_short_of_cpu(const struct level *level)
{
    double ratio = level->plain >= LEVEL_SAMPLE_BYTES ? level->small / level->plain : level->ratio;
    int current = level_current(level);
    return current != LEVEL_NONE && current < HIGH_LEVEL && ratio > 0 && ratio < SHRINKS_WELL;
}

bool level_take_probe(struct level *level)
{
    if (level->probe != PROBE_WANTED)
        return false;
    level->probe = PROBE_SENT;
    return true;
}

static double smoothed(double old, double sample)
{
    return old > 0 ? (3 * old + sample) / 4 : sample;
}

static void measure_zstd(struct level *level)
{
    if (level->plain >= LEVEL_SAMPLE_BYTES) {
        level->cost = smoothed(level->cost, level->work / level->plain);
        level->ratio = smoothed(level->ratio, level->small / level->plain);
        level->work = level->plain = level->small = 0;
    }
}

static void move(struct level *level, int to, int64_t now)
{
    level->steps = to - FIRST_CHOICE;
    level->changed = now;
}

/* The wire was not as fast as it looked, so the next look comes later. */
static void hold_on(struct level *level, int64_t least, int64_t now)
{
    int64_t longer = 2 * level->hold > least ? 2 * level->hold : least;
    level->hold = longer < HOLD_MAX ? longer : HOLD_MAX;
    level->probed = now;
    level->probe = PROBE_NONE;
}

/* Small blocks that stay under a shaper's rate arrive all at once, as on a fast wire. So only a
 * large frame turns compression off, unless the job has none to offer. */
static void on_fast_sample(struct level *level, const struct level_report *report)
{
    int64_t since = report->now - level->probed;
    if (report->now < level->slow_until || (level->probe == PROBE_NONE && since < level->hold))
        return;
    if (report->large || (level->probe != PROBE_NONE && since > PROBE_NS)) {
        level->probe = PROBE_NONE;
        move(level, 0, report->now);
    } else if (level->probe == PROBE_NONE) {
        level->probe = PROBE_WANTED;
        level->probed = report->now;
    }
}

/* The streams compress side by side, so each has that many times the wire's time. */
static void fit_level(struct level *level, unsigned streams, int64_t now)
{
    int choice = FIRST_CHOICE + level->steps;
    double time = level->wire * streams * level->ratio;
    /* Data that does not shrink gets only a trial, which says nothing of the levels' cost. */
    if (level->cost <= 0 || level->wire <= 0 || level->ratio > RATIO_MAX)
        return;
    /* A far wire gets more streams, but no more cores. */
    int highest = streams > LIMIT_STREAMS ? HIGH_LEVEL : LEVEL_MAX;
    for (; choices[choice].level > highest; choice--)
        move(level, choice - 1, now);
    if (choice + 1 < (int)COUNT_OF(choices) && choices[choice + 1].level <= highest &&
        now - level->changed >= STEP_UP_NS &&
        level->cost * choices[choice + 1].cost < time * UP_BELOW)
        move(level, choice + 1, now);
    for (; choice > 1 && level->cost * choices[choice].cost > time * DOWN_ABOVE; choice--)
        move(level, choice - 1, now);
}

/* Waits can hide, so a sample shows that the wire is at least that slow; and what has crossed it
 * shows that it is at least that fast. */
static void measure_wire(struct level *level, double sample, int64_t now)
{
    double crossed = (double)(now - level->judged) / level->wire_bytes;
    level->wire = sample > level->wire ? sample : level->wire;
    if (level->judged && now - level->judged >= POOL_NS && crossed < level->wire)
        level->wire = crossed;
}

static void on_slow_sample(struct level *level, double sample, bool probed, int64_t now)
{
    if (level_current(level) == LEVEL_NONE) {
        level->hold = now - level->changed > 2 * SECOND ? 0 : level->hold;
        level->wire = sample;
        hold_on(level, SECOND / 4, now);
        move(level, 1, now);
    } else if (probed || level->probe == PROBE_WANTED) {
        hold_on(level, 2 * SECOND, now);
    }
}

static void credit_wait(struct level *level, double waited, int64_t now)
{
    double credit =
        (level->slow_until > now ? (double)(level->slow_until - now) : 0) + waited * WAIT_WEIGHT;
    level->slow_until =
        now + (credit < (double)WAIT_CREDIT_MAX ? (int64_t)credit : WAIT_CREDIT_MAX);
}

void level_add_report(struct level *level, const struct level_report *report)
{
    int64_t now = report->now;
    bool probed = level->probe == PROBE_SENT && report->large;
    if (probed)
        level->wire_bytes = level->wire_ns = 0;
    level->wire_bytes += (double)report->bytes;
    level->wire_ns += (double)report->ns;
    /* Streams differ by chance, so their reports are pooled. */
    if (level->judged && !probed && now - level->judged < POOL_NS)
        return;
    /* A probe goes when the wire is mostly idle, so it does not share it with other streams. */
    double sample = level->wire_ns / level->wire_bytes / (probed ? 1 : report->streams);
    double limited = report->limit ? 1e9 / (double)report->limit : 0;
    sample = sample > limited ? sample : limited;
    measure_wire(level, sample < FAST_WIRE_NS ? 0 : sample, now);
    measure_zstd(level);
    if (sample >= SLOW_WIRE_NS)
        credit_wait(level, level->wire_ns / report->streams, now);
    level->changed = level->changed ? level->changed : now;
    level->judged = now;
    level->wire_bytes = level->wire_ns = 0;
    if (sample >= FAST_WIRE_NS)
        on_slow_sample(level, sample, probed, now);
    else if (level_current(level) != LEVEL_NONE)
        on_fast_sample(level, report);
    if (level_current(level) != LEVEL_NONE)
        fit_level(level, report->streams, now);
}
