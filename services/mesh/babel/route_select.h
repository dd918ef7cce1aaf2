/* Route selection (3.6) and the hold after a loss (3.5.4). */
#pragma once

#include "services/mesh/babel/state.h"

/* Call it whenever anything about the entry may have changed. */
void route_select_run(struct babel *babel, struct rib_entry *entry);
void route_select_originate(struct babel *babel, struct rib_entry *entry, uint64_t router_id);
void route_select_withdraw(struct babel *babel, struct rib_entry *entry);
