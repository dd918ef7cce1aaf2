/* Outside addresses: a node tells each neighbour where it sees it, learns its own in the same way,
 * and vouches to others for those that a neighbour has confirmed. */
#pragma once

#include "services/mesh/nat/state.h"

/* The peer's tunnel has come up, gone down or moved. */
void outside_restart(struct nat_peer *peer);
void outside_tick(struct nat_peer *peer);
/* SEEN, CONFIRM or WHERE. True if this node's own outside endpoint has changed. */
bool outside_receive(struct nat_peer *peer, const struct signal *signal);

enum nat_kind outside_kind(const struct nat *nat);
/* The IPv4 endpoint by which a node beyond the tunnel `via` most likely sees this one. */
struct nat_endpoint outside_likeliest(const struct nat *nat, unsigned via);
/* Appends those that neighbours report and `list` lacks, up to `most` in all. Returns the count. */
size_t outside_list(const struct nat *nat, struct nat_endpoint *list, size_t count, size_t most);
