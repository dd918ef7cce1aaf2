/* `route` calls, each from its arrival to its answer, and the targets that they wait on. */
#pragma once

#include "services/router/router.h"

void query_begin(void *state, struct call *call);

/* Does nothing unless the view is later than the router's. */
void targets_see(struct router *router, const struct msg_view *view);
/* After a change of the config. */
void targets_update(struct router *router);
/* Fails the queries that still wait. */
void targets_free(struct router *router);
