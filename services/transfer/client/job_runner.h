/* Runs a job at the end where its command is: finds a route, moves to the next when a wire goes and
 * back when a better one returns, and waits when there is none. If the peer's transfer restarts,
 * the job starts over; if ours does, the job goes on from its record. */
#pragma once

/* Ends the job, and releases it. */
void job_runner_run(void *argument); /* a struct job */
