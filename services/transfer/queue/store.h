/* Stored jobs, the history and the past of each [job], in SQLite; docs/internals/formats.md has the
 * tables. Every call may block. For one thread at a time. */
#pragma once

#include "lib/config/home.h"
#include "proto/messages.h"

#define STORE_FILE "jobs.db" /* in the state folder */
#define STORE_VERSION 1
#define STORE_OWN_KEPT 1000   /* ended jobs that were begun here by hand */
#define STORE_SERIES_KEPT 100 /* ended runs of one [job], or jobs that one peer began */

struct store;

/* The file is made by the first write. If it is damaged or of a later version, it is left as it is,
 * and every call fails with a message that says so. */
struct store *store_open(const struct home *home);
void store_close(struct store *store);
bool store_check(const struct store *store, struct error *error);

/* Replaces what was stored of that job, and drops the oldest that have ended. `accepted` says that
 * the peer began it. Unless it is `durable`, a power cut may undo the write. */
bool store_put_job(struct store *store, const struct msg_job_report *report, bool accepted,
                   bool durable, struct error *error);
/* With `record` NULL, removes it. */
bool store_put_schedule(struct store *store, const char *name,
                        const struct msg_schedule_record *record, bool durable,
                        struct error *error);

/* What they are given is valid during the call. */
typedef void store_job_fn(void *context, const struct msg_job_report *report);
typedef void store_schedule_fn(void *context, const char *name,
                               const struct msg_schedule_record *record);

/* The oldest first. */
bool store_each_pending(struct store *store, store_job_fn *fn, void *context, struct error *error);
bool store_each_schedule(struct store *store, store_schedule_fn *fn, void *context,
                         struct error *error);
bool store_history(struct store *store, const struct msg_history_query *query,
                   struct msg_history *out, struct arena *arena, struct error *error);
/* The last run of the [job] of that name, or else the one job whose id begins so. */
bool store_find(struct store *store, const char *typed, struct msg_job_report *out,
                struct arena *arena, struct error *error);
