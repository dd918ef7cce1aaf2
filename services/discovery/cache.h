/* Keeps what hellos have taught on disk, so that a peer that has moved since its card was made is
 * still found after a restart. Losing the file loses only that. */
#pragma once

#include "services/discovery/discovery.h"

#define CACHE_FILE "endpoints.json"
#define CACHE_VERSION 1
#define CACHE_BYTES_MAX (8 << 20)
#define CACHE_DELAY_MS 200 /* gathers a burst of changes into one write */

/* Applies the file to the contacts. */
void cache_load(struct discovery *discovery);
void cache_note_change(struct discovery *discovery);
/* Starts writing now, if anything is unsaved. */
void cache_flush(struct discovery *discovery);
