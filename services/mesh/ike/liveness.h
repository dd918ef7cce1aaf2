/* Noticing a peer that has gone (RFC 7296 2.4), and keeping a NAT's mapping open (RFC 3948 4). */
#pragma once

#include "services/mesh/ike/state.h"

/* Something authentic and new arrived then. */
void liveness_heard(struct session *session, int64_t when);
void liveness_tick(struct session *session);
