#include "cli/supervisor/restart.h"

void restart_started(struct restart *restart, int64_t now)
{
    restart->started = now;
    restart->silent_ticks = 0;
}

int64_t restart_ended(struct restart *restart, int64_t now)
{
    if (now - restart->started >= RESTART_STEADY_MS)
        restart->short_runs = 0;
    if (restart->short_runs++ == 0)
        return 0;
    int64_t delay = RESTART_FIRST_DELAY_MS;
    for (unsigned run = 2; run < restart->short_runs && delay < RESTART_MAX_DELAY_MS; run++)
        delay *= 2;
    return delay < RESTART_MAX_DELAY_MS ? delay : RESTART_MAX_DELAY_MS;
}

void restart_heard(struct restart *restart)
{
    restart->silent_ticks = 0;
}

bool restart_tick(struct restart *restart, bool ready)
{
    return ++restart->silent_ticks > (ready ? RESTART_HUNG_TICKS : RESTART_START_TICKS);
}
