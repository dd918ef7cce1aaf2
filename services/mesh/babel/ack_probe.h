/* Probes: acknowledgment requests (3.3), which every Babel router must answer. They confirm a cut,
 * measure loss, and time a neighbour that sends no timestamps. A healthy link between two nodes
 * needs none. */
#pragma once

#include "services/mesh/babel/state.h"

void ack_probe_heard(struct neighbour *neighbour);
void ack_probe_hello(struct babel *babel, struct neighbour *neighbour, bool after_gap);
void ack_probe_ack(struct babel *babel, struct neighbour *neighbour, uint16_t opaque,
                   int64_t arrived);
/* Adds a probe to a Hello's packet, if the neighbour's own Hellos tell too little. */
void ack_probe_add_to_hello(struct babel *babel, struct neighbour *neighbour,
                            struct tlv_writer *writer);
/* Returns when to call again. */
int64_t ack_probe_tick(struct babel *babel, struct neighbour *neighbour);
/* True from PROBES_FATAL unanswered probes until one is answered. */
bool ack_probe_link_is_down(const struct babel *babel, const struct neighbour *neighbour);
