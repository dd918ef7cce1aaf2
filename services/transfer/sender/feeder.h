/* The thread that gives a sender its items: from a walk, a listing, a pipe or thin air. */
#pragma once

/* The argument is the sender. */
void *feeder_run(void *argument); /* a struct sender */
