/* Stores what an introducer's hello says, off the loop, and has every service take it in. */
#pragma once

#include "services/discovery/discovery.h"

/* Copies the cards. Calls `done` once, on the loop, unless discovery is stopping by then. */
void introduced_store(struct discovery *discovery, const char *introducer, struct strings cards,
                      void (*done)(struct discovery *discovery, const char *introducer,
                                   bool changed));
