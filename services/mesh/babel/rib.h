/* The route and source tables (3.2.5, 3.2.6), by prefix. */
#pragma once

#include "services/mesh/babel/state.h"

struct rib_entry *rib_find(const struct babel *babel, const struct babel_prefix *prefix);
struct rib_entry *rib_add(struct babel *babel, const struct babel_prefix *prefix,
                          unsigned added_by);
void rib_remove(struct babel *babel, struct rib_entry *entry);
void rib_free(struct babel *babel);

/* NULL if there is none. */
struct source *rib_source(const struct rib_entry *entry, uint64_t router_id);
uint16_t rib_metric(const struct babel *babel, const struct route *route);
bool rib_is_feasible(const struct rib_entry *entry, const struct route *route);
/* Updates the feasibility distance. Call it before the selected route is announced (3.7.3). */
void rib_update_source(struct babel *babel, struct rib_entry *entry);

/* Asks for routes_sweep to run by then. */
void rib_request_sweep(struct babel *babel, int64_t when);
int64_t rib_sweep_at(const struct babel *babel);
