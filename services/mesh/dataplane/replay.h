/* The window of sequence numbers that a receiver has seen (RFC 4303 3.4.3), kept as a ring of words
 * so that it moves without shifting (RFC 6479). Start from {0}. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define REPLAY_WINDOW 4096
#define REPLAY_WORDS 128 /* a power of two, and at least one more than the window fills */

struct replay {
    uint32_t highest;
    uint64_t seen[REPLAY_WORDS];
};

bool replay_is_new(const struct replay *replay, uint32_t sequence);
/* Only for an authentic packet. False if it is not new. */
bool replay_accept(struct replay *replay, uint32_t sequence);
