/* What happens to a datagram from the wire (RFC 3948 2, RFC 4303 3.4). */
#pragma once

#include "services/mesh/dataplane/batch.h"

void unseal_udp_batch(struct batch *batch, const struct udp_received *arrival);
