/* A job whose ends are both peers. It is a `send` to one, with a `get` from the other as its part,
 * and each keeps its own wires. */
#pragma once

#include "services/transfer/client/wire_keeper.h"

/* Runs one session with each peer; `to` is the job's. Returns STANDING_FINISHED, STANDING_UNKNOWN
 * if a peer has lost its session, or else fails. */
enum standing between_peers_attempt(struct wire_keeper *to, uint64_t id, struct error *error);
