#include "services/transfer/compress/level.h"

#include <string.h>

#include "lib/base/memory.h"
#include "lib/base/text.h"

#define SECOND ((int64_t)1000000000)
/* A wire that takes less over a byte, 2.7 Gbit/s, is as fast as zstd's quickest level. */
#define FAST_WIRE_NS 3.0
/* A level is taken up only if it would leave this share of the wire's time for all else. */
#define SPARE 0.35
/* Each new level loses the context, and TCP is slow at first, so steps up are single and rare. */
#define STEP_UP_NS (SECOND / 2)
#define POOL_NS (SECOND / 20)
#define HOLD_MAX (16 * SECOND)
/* Until they are measured. */
#define USUAL_COST 3.0
#define USUAL_RATIO 0.3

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

static void measure_zstd(struct level *level)
{
    if (level->plain >= LEVEL_SAMPLE_BYTES) {
        level->cost = level->work / level->plain;
        level->ratio = level->small / level->plain;
        level->work = level->plain = level->small = 0;
    }
}

/* `wire` is the ns that a byte takes on one of the streams, which compress side by side. */
static int best_choice(const struct level *level, double wire, const struct level_report *report)
{
    int choice = FIRST_CHOICE + level->steps;
    double cost = level->cost > 0 ? level->cost : USUAL_COST;
    double ratio = level->ratio > 0 ? level->ratio : USUAL_RATIO;
    if (wire < FAST_WIRE_NS * report->streams)
        return 0;
    if (!choice)
        return 1;
    /* Data that does not shrink gets only a trial, which says nothing of the levels' cost. */
    if (ratio > 0.95)
        return choice;
    if (cost > wire)
        return 0;
    double time = wire * ratio;
    if (choice + 1 < (int)COUNT_OF(choices) && cost * choices[choice + 1].cost < time * (1 - SPARE))
        return report->now - level->changed >= STEP_UP_NS ? choice + 1 : choice;
    while (choice > 1 && cost * choices[choice].cost > time)
        choice--;
    return choice;
}

/* A shaper lets all through at once while we stay under its rate, so the wire may look fast only
 * because we compress. Each time that turning off proves wrong, the next try waits twice as long.
 */
static void move(struct level *level, int to, int64_t now)
{
    int from = FIRST_CHOICE + level->steps;
    int64_t since = now - level->changed;
    if (to == from || (!to && since < level->hold))
        return;
    if (!from) {
        int64_t longer = level->hold ? 2 * level->hold : SECOND / 2;
        level->hold = since > SECOND ? 0 : longer < HOLD_MAX ? longer : HOLD_MAX;
    }
    level->steps = to - FIRST_CHOICE;
    level->changed = now;
}

void level_add_report(struct level *level, const struct level_report *report)
{
    if (!level->changed)
        level->changed = report->now;
    level->wire_bytes += (double)report->bytes;
    level->wire_ns += (double)report->ns;
    /* Streams differ by chance, so their reports are pooled; but the first cannot wait. */
    if (level->judged && report->now - level->judged < POOL_NS)
        return;
    level->judged = report->now;
    double wire = level->wire_ns / level->wire_bytes;
    double limited = report->limit ? 1e9 * report->streams / (double)report->limit : 0;
    level->wire_bytes = level->wire_ns = 0;
    measure_zstd(level);
    move(level, best_choice(level, wire > limited ? wire : limited, report), report->now);
}
