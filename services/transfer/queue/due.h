/* When a [job] is next due by the clock. No I/O. Times are seconds since 1970. */
#pragma once

#include "lib/config/jobconfig.h"

/* A clock that is set back by less does not run an `at` job a second time. */
#define DUE_SET_BACK_S (3 * 3600)

/* The first time after `after` that has that local time of day, on one of its days. A time that the
 * change to summer time skips comes an hour late; one that the change back repeats comes once. */
int64_t due_next_time(struct jobconfig_time at, int64_t after);
/* 0 if the job has no schedule. It is in the past if a run was missed, however many were. */
int64_t due_next(const struct jobconfig *job, const struct msg_schedule_record *record);
/* Brings times that lie in the future back to `now`, as after the clock was set back. True if it
 * changed any. */
bool due_correct(const struct jobconfig *job, struct msg_schedule_record *record, int64_t now);
