/* Asks one candidate for /v1/health, off the loop. */
#pragma once

#include "services/router/router.h"

#define PROBE_ANSWER_MS 1500 /* for TLS and HTTP, once TCP has connected */

/* Each result goes into the target's cache, if the target and the candidate still exist, and then
 * `changed` is called on the loop. */
void probe_start(struct target *target, struct probe_entry *entry, const char *job,
                 void (*changed)(struct target *));
/* NULL if there is none for that key. */
struct target *targets_find(const struct router *router, const char *tls_sha256);
