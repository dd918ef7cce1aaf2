/* Remembers a digest that took many system calls, under one that takes few. It is bounded, lasts as
 * long as the process, and may forget anything. Safe from any thread. */
#pragma once

#include "proto/digest.h"

bool digest_cache_get(struct digest key, struct digest *value);
void digest_cache_put(struct digest key, struct digest value);
