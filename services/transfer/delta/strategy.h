/* Decides for a job whether the next part of a changed file is searched for in the old file, or
 * simply sent. Searching stops where it finds nothing, and where a trial shows that the wire is
 * faster than the search. Start from {0}. No I/O and no lock. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* How much may be under way at once. It bounds what the receiver remembers between rounds. */
#define STRATEGY_WINDOW ((uint64_t)128 << 20)
#define STRATEGY_PERIOD_MS 2000
#define STRATEGY_FRUITLESS_MIN ((uint64_t)16 << 20)

enum strategy_mode {
    STRATEGY_SEARCHING,
    STRATEGY_DRAINING, /* before a trial */
    STRATEGY_TRYING,
    STRATEGY_SENDING,
};

enum strategy_choice {
    STRATEGY_WAIT,
    STRATEGY_SEARCH,
    STRATEGY_SEND,
};

struct strategy {
    enum strategy_mode mode;
    uint64_t out;             /* bytes that are begun and not ended */
    uint64_t fruitless, skip; /* bytes in a row that were not found; those to send unsearched */
    int64_t last;             /* clock_ms of the last answer */
    struct strategy_period {
        uint64_t ms, bytes, search_us;
    } period;
    uint64_t search_rate, burst_rate; /* in bytes a millisecond */
    uint64_t burst, burst_left;       /* of a trial, in bytes */
    unsigned lost_trials, periods;
};

enum strategy_choice strategy_choose(const struct strategy *strategy);
/* `size` bytes are begun as it chose. */
void strategy_begin(struct strategy *strategy, enum strategy_choice choice, uint64_t size);
/* A search of `size` bytes is over. */
void strategy_note_search(struct strategy *strategy, uint64_t size, bool found_some);
/* Any answer, which ends `done` bytes. The receiver searched `search_us` for it. */
void strategy_note_answer(struct strategy *strategy, int64_t now, uint64_t done,
                          uint64_t search_us);
/* `size` bytes are given up. */
void strategy_drop(struct strategy *strategy, uint64_t size);
