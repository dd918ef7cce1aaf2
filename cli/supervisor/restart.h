/* When to start a service again, and when to call it hung. No I/O. Start from {0}. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define RESTART_FIRST_DELAY_MS 50
#define RESTART_MAX_DELAY_MS 30000
#define RESTART_STEADY_MS 10000 /* a run this long ends a crash loop */

/* Silence is counted in the supervisor's own ticks, not in time, so that a machine that slept or a
 * container that was paused does not look as if every service hung. */
#define RESTART_TICK_MS 2000
#define RESTART_HUNG_TICKS 4
#define RESTART_START_TICKS 15

struct restart {
    int64_t started;
    unsigned short_runs; /* in a row */
    unsigned silent_ticks;
};

void restart_started(struct restart *restart, int64_t now);
/* The service has ended. Returns how long to wait before the next start. */
int64_t restart_ended(struct restart *restart, int64_t now);
void restart_heard(struct restart *restart);
/* Once every RESTART_TICK_MS. True if the service has been silent for too long. */
bool restart_tick(struct restart *restart, bool ready);
