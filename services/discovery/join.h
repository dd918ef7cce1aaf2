/* The `join` call: pairing in one step, with an invitation. */
#pragma once

#include "services/discovery/discovery.h"

#define JOIN_ANSWER_MS 3000 /* the inviter saves the card and tells its services first */

void join_begin(struct discovery *discovery, struct call *call);
