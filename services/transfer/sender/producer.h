/* The thread that gives a sender its items: from a walk, a listing or a pipe, or the zeros of a
 * `bench`. */
#pragma once

/* Returns when there are no more, or the sender is stopping. */
void *producer_run(void *argument); /* a struct sender */
