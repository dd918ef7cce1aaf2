/* Keeps the addresses that peers have told us across restarts. */
#pragma once

#include "services/discovery/discovery.h"

#define CACHE_FILE "endpoints.json"

/* After the peers are loaded. */
void peer_cache_load(struct discovery *discovery);
/* Has the file written soon. */
void peer_cache_note_change(struct discovery *discovery);
/* Starts writing it now, if it is out of date. `context` is the discovery. */
void peer_cache_save(void *context);
