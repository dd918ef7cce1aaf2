#include "services/mesh/dataplane/replay.h"

bool replay_is_new(const struct replay *replay, uint32_t sequence)
{
    if (sequence > replay->highest)
        return true;
    if (sequence == 0 || replay->highest - sequence >= REPLAY_WINDOW)
        return false;
    return !(replay->seen[sequence / 64 % REPLAY_WORDS] >> sequence % 64 & 1);
}

bool replay_accept(struct replay *replay, uint32_t sequence)
{
    if (!replay_is_new(replay, sequence))
        return false;
    if (sequence > replay->highest) {
        uint32_t word = replay->highest / 64, entered = sequence / 64 - word;
        for (uint32_t i = 1; i <= entered && i <= REPLAY_WORDS; i++)
            replay->seen[(word + i) % REPLAY_WORDS] = 0;
        replay->highest = sequence;
    }
    replay->seen[sequence / 64 % REPLAY_WORDS] |= UINT64_C(1) << sequence % 64;
    return true;
}
