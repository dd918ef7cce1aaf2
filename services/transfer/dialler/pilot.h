/* Runs a job at the end where its command is: finds a route, moves to the next when a wire goes and
 * back when a better one returns, waits when there is none, and starts over if the peer restarts.
 */
#pragma once

/* The argument is the job, which this ends and releases. */
void pilot_run(void *argument); /* a struct job */
