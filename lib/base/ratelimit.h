/* A token bucket: limits a rate but allows a burst. No I/O; times are in ms. */
#pragma once

#include <stdint.h>

struct ratelimit_rate {
    int64_t burst, every_ms;
};

/* Start from {0}. */
struct ratelimit {
    int64_t full_at;
};

/* Takes a token and returns 0, or returns the time until there is one. */
int64_t ratelimit_take(struct ratelimit *ratelimit, struct ratelimit_rate rate, int64_t now);
