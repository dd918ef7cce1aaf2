/* When to dial a member whose tunnel does not work, and the lookup of its endpoint's name. */
#pragma once

#include "services/mesh/state.h"

#define REDIAL_LOOKUPS_MAX 4

/* Dials if that is due, and returns when to call again. */
int64_t redial_tick(struct mesh *mesh, struct member *member, int64_t now);
/* Something has changed that may make a dial succeed. */
void redial_soon(struct member *member);
/* It has answered a probe on this path. */
void redial_at(struct member *member, const struct tunnel_path *path, int64_t now);
/* Drops what was, or is being, looked up. */
void redial_cancel_lookup(struct member *member);
