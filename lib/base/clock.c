#include "lib/base/clock.h"

#include <errno.h>
#include <time.h>

/* Darwin's CLOCK_MONOTONIC runs on in sleep, so that every deadline would pass on waking. */
#ifdef __APPLE__
#define CLOCK_AWAKE CLOCK_UPTIME_RAW
#else
#define CLOCK_AWAKE CLOCK_MONOTONIC
#endif

int64_t clock_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_AWAKE, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

int64_t clock_ms(void)
{
    return clock_ns() / 1000000;
}

void clock_sleep_ms(int64_t ms)
{
    struct timespec left = {.tv_sec = ms / 1000, .tv_nsec = ms % 1000 * 1000000};
    while (nanosleep(&left, &left) < 0 && errno == EINTR)
        continue;
}

struct clock_countdown clock_countdown(int64_t ms)
{
    return (struct clock_countdown){ms, clock_ms()};
}

static int at_most_a_gap(int64_t ms)
{
    return ms < 0 ? 0 : ms < CLOCK_GAP_MS ? (int)ms : CLOCK_GAP_MS;
}

int clock_countdown_step(struct clock_countdown *countdown)
{
    int64_t now = clock_ms();
    countdown->left_ms -= at_most_a_gap(now - countdown->checked);
    countdown->checked = now;
    return at_most_a_gap(countdown->left_ms);
}
