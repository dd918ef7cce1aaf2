/* The way through a NAT that picks ports at random. The end behind it sends from many ports, each
 * of which opens one on the NAT, and the other end probes the NAT's ports until it hits one.
 * These are the only probes that go out in volume, so they go only to an address at which a third
 * node has a tunnel to the peer. */
#pragma once

#include "services/mesh/nat/state.h"

#define SEARCH_CANDIDATE 255 /* in its probes */

/* Whether the limits allow one for this peer now. */
bool search_is_possible(const struct nat_peer *peer);
/* Gives each end its part, by what both have signalled. It may be none. */
void search_plan(struct nat_peer *peer, const struct signal *theirs);
/* `witness` says that a node is at an address. */
void search_vouched(const struct nat_peer *witness, const struct signal *signal);
void search_tick(struct nat_peer *peer);
/* For an authentic datagram on one of the opened ports. Only one of them may be used. */
bool search_takes_port(struct nat_peer *peer, uint16_t number);
void search_stop(struct nat_peer *peer);
