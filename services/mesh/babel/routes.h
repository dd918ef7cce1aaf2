/* Puts what neighbours announce into the tables, and takes it out again. */
#pragma once

#include "services/mesh/babel/state.h"

/* Route acquisition (3.5.3). */
void routes_update(struct babel *babel, struct neighbour *neighbour, const struct tlv *update);
/* Drops every route through the neighbour. */
void routes_drop_neighbour(struct babel *babel, struct neighbour *neighbour);
/* Expires what is old, selects each prefix's route again, and alone frees entries. */
void routes_sweep(struct babel *babel);
