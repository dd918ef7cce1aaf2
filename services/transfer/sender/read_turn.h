/* While a job reads from a spinning disk or a card, its streams take turns: one takes its requests
 * and reads for them before the next may take any. So the drive is read in the walk's order, while
 * all streams still send. Safe from any thread. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

struct read_turn {
    atomic_bool needed; /* the last file that was looked at had to come from such a drive */
    pthread_mutex_t lock;
    pthread_cond_t ended;
    const void *_Atomic holder;
    int64_t until; /* clock_ms at which a holder that is stuck loses it */
};

void read_turn_init(struct read_turn *turn);
/* True at once if no turn is needed. False after a short wait: tend the stream, and ask again. */
bool read_turn_take(struct read_turn *turn, const void *who);
/* Does nothing unless `who` has the turn. */
void read_turn_end(struct read_turn *turn, const void *who);
