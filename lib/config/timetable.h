/* A limit on a job's rate that may vary by the time of day: "50M", or "08:00-18:00 2M, 50M". The
 * first span that holds the time applies, then the bare rate, else no limit. Failures are
 * FAULT_USAGE. */
#pragma once

#include "proto/messages.h"

#define TIMETABLE_MAX 1024

/* Reads "3:00", "03:00", "3pm" or "3:30 PM" as minutes after midnight, and steps over it. */
bool timetable_read_time(const char **text, unsigned *minute);
/* Bytes a second at that minute of the day; 0 for no limit. */
bool timetable_rate(const char *text, unsigned minute, uint64_t *rate, struct error *error);
/* The same for now, by the local clock; 0 if the text has a mistake. */
uint64_t timetable_rate_now(const char *text);
/* Sets the request's `limit`, and points its `timetable` to `text` if the limit varies. */
bool timetable_set_limit(const char *text, struct msg_job_request *request, struct error *error);
