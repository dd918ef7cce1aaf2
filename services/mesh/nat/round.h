/* When two nodes hold a round, and the offer and answer by which they agree on it. */
#pragma once

#include "services/mesh/nat/state.h"

/* Something has changed that may open a path, or a better one. */
void round_soon(struct nat_peer *peer);
/* The peer's tunnel has come up or stopped working. */
void round_tunnel_changed(struct nat_peer *peer);
void round_tick(struct nat_peer *peer);
/* An offer or answer whose signature holds. */
void round_receive(struct nat_peer *peer, const struct signal *signal);
/* Drops a round that has found nothing, if what it told the peer no longer holds. */
void round_drop_if_outdated(struct nat_peer *peer);
/* Drops the peer's round, if it has one. */
void round_free(struct nat_peer *peer);
