/* One `route` call, from its arrival to its answer. */
#pragma once

#include "services/router/router.h"

#define QUERY_VIEW_MS 400          /* for discovery's view; after that the last one known is used */
#define QUERY_FIRST_VIEW_MS 3000   /* the same when none is known */
#define QUERY_REFRESH_AFTER_MS 200 /* with no answer yet, discovery looks for new addresses */
#define QUERY_REFRESH_MS 2000
#define QUERY_DEADLINE_MS 4000
#define QUERY_ROUND_MS 500        /* the shortest round of a patient call */
#define QUERY_SURVEY_AFTER_MS 100 /* see survey() */

extern const struct error query_stopping;

void query_begin(struct router *router, struct call *call);
/* Moves the target's queries on, after anything about it has changed. */
void query_advance(struct target *target);
/* Fails the target's queries and cancels its timers. */
void query_abandon(struct target *target, const struct error *why);
