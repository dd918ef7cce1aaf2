/* Wakes a thread from poll. A wakeup is one descriptor, readable from when it is signalled until it
 * is cleared. No call blocks. Release it with close(). */
#pragma once

/* -1 on failure, and errno says why. */
int wakeup_open(void);
void wakeup_signal(int wakeup);
void wakeup_clear(int wakeup);
