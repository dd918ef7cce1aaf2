/* The route and source tables (3.2.5, 3.2.6), by prefix. Only rib_sweep frees an entry. */
#pragma once

#include "services/mesh/babel/state.h"

struct rib_entry *rib_find(const struct babel *babel, const struct babel_prefix *prefix);
struct rib_entry *rib_add(struct babel *babel, const struct babel_prefix *prefix,
                          unsigned named_by);
void rib_free(struct babel *babel);

/* Route acquisition (3.5.3). */
void rib_update(struct babel *babel, struct neighbour *neighbour, const struct tlv *update);
/* Drops every route through the neighbour. */
void rib_forget(struct babel *babel, struct neighbour *neighbour);

/* NULL if there is none. */
struct source *rib_source(const struct rib_entry *entry, uint64_t router_id);
uint16_t rib_metric(const struct babel *babel, const struct route *route);
bool rib_is_feasible(const struct rib_entry *entry, const struct route *route);
/* Call it before the entry's choice is sent to anyone (3.7.3). */
void rib_promise(struct babel *babel, struct rib_entry *entry);

/* Asks for a sweep, which expires what is old and has every prefix chosen again. */
void rib_wake(struct babel *babel, int64_t when);
int64_t rib_sweep_at(const struct babel *babel);
void rib_sweep(struct babel *babel);
