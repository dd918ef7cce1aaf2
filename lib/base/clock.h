/* Time for deadlines and rates. It only goes forward, whatever is done to the date, and it stops
 * while the machine sleeps. */
#pragma once

#include <stdint.h>

int64_t clock_ns(void);
int64_t clock_ms(void);
void clock_sleep_ms(int64_t ms);

/* A time limit that does not run out while this process is stopped (Ctrl-Z, a paused container) or
 * the machine sleeps. A gap between two checks counts as CLOCK_GAP_MS at most, so check it at least
 * that often. */
#define CLOCK_GAP_MS 500
struct clock_countdown {
    int64_t left_ms, checked;
};
struct clock_countdown clock_countdown(int64_t ms);
/* How long to wait before the next check: at most CLOCK_GAP_MS, and 0 once the time is up. */
int clock_countdown_step(struct clock_countdown *countdown);
