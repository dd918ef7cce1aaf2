#include "services/transfer/sender/read_turn.h"

#include "lib/base/clock.h"
#include "lib/os/thread.h"

#define WAIT_MS 20
/* Longer than a batch of small files takes when each needs a seek. */
#define TURN_MS 3000

void read_turn_init(struct read_turn *turn)
{
    *turn = (struct read_turn){.lock = PTHREAD_MUTEX_INITIALIZER};
    thread_cond_init(&turn->ended);
}

bool read_turn_take(struct read_turn *turn, const void *who)
{
    if (!turn->needed)
        return true;
    pthread_mutex_lock(&turn->lock);
    if (turn->holder)
        thread_cond_wait_ms(&turn->ended, &turn->lock, WAIT_MS);
    bool taken = !turn->holder || clock_ms() > turn->until;
    if (taken) {
        turn->holder = who;
        turn->until = clock_ms() + TURN_MS;
    }
    pthread_mutex_unlock(&turn->lock);
    return taken;
}

void read_turn_end(struct read_turn *turn, const void *who)
{
    if (turn->holder != who)
        return;
    pthread_mutex_lock(&turn->lock);
    if (turn->holder == who)
        turn->holder = NULL;
    pthread_cond_signal(&turn->ended);
    pthread_mutex_unlock(&turn->lock);
}
