/* Wakes a thread from poll. A wakeup is one descriptor, readable from when it is signalled until it
 * is cleared. No call blocks. */
#pragma once

/* -1 on failure, and errno says why. */
int wakeup_open(void);
/* Not close(), which may leave a second descriptor behind. It passes over -1. */
void wakeup_close(int wakeup);
void wakeup_signal(int wakeup);
void wakeup_clear(int wakeup);
