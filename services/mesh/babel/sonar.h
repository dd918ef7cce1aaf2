/* Probes: acknowledgment requests (3.3), which every Babel router must answer. They confirm a cut,
 * measure loss, and time a neighbour that sends no timestamps. A healthy link between two nodes
 * needs none. */
#pragma once

#include "services/mesh/babel/state.h"

void sonar_heard(struct neighbour *neighbour);
void sonar_hello(struct babel *babel, struct neighbour *neighbour, bool after_gap);
void sonar_ack(struct babel *babel, struct neighbour *neighbour, uint16_t opaque, int64_t arrived);
/* Adds a probe to a Hello's packet, if the neighbour's own Hellos tell too little. */
void sonar_join_hello(struct babel *babel, struct neighbour *neighbour, struct tlv_writer *writer);
/* Returns when to call again. */
int64_t sonar_tick(struct babel *babel, struct neighbour *neighbour);
/* From a silence that probes did not break until one is answered. */
bool sonar_has_lost(const struct babel *babel, const struct neighbour *neighbour);
