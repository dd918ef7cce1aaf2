/* A round that both ends have agreed on: each probes the other's endpoints at the same time, which
 * opens its own NAT or firewall to the other's probes. */
#pragma once

#include "services/mesh/nat/state.h"

/* The round has its keys. */
void probing_start(struct nat_peer *peer, const struct signal *theirs);
void probing_tick(struct nat_peer *peer);
/* An authentic datagram of this round. */
void probing_receive(struct nat_peer *peer, const struct tunnel_path *path,
                     const struct datagram *datagram);
/* From now on the round only replies, for as long as the peer may need. */
void probing_finish(struct nat_peer *peer);
