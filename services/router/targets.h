/* Keeps the targets in step with discovery's view. */
#pragma once

#include "services/router/router.h"

/* Does nothing unless the view is later than the router's. */
void targets_see(struct router *router, const struct msg_view *view);
/* After a change of the config. */
void targets_update(struct router *router);
/* Makes the target if need be. NULL if no peer has that name. */
struct target *targets_get(struct router *router, const char *name, struct error *error);
struct target *targets_find(const struct router *router, const char *tls_sha256);
/* Fails the queries that still wait. */
void targets_free(struct router *router);
