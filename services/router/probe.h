/* Asks one way for /v1/health, off the loop. What it learns goes into the target's ways, if both
 * still exist, and advances the target's queries. */
#pragma once

#include "services/router/router.h"

#define PROBE_ANSWER_MS 1500 /* for TLS and HTTP, once TCP has connected */

void probe_start(struct target *target, struct way *way, const char *job);
