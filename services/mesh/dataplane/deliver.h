/* Writes packets to the TUN, each flow in order and in as few writes as it can. */
#pragma once

#include "services/mesh/dataplane/parts.h"

/* Uses `packets` up. */
void deliver_packets(struct dataplane *plane, struct outlet_packet *packets, size_t count);
