/* When a tunnel goes over TCP, and when it returns to UDP (RFC 9329 5.1). */
#pragma once

#include "services/mesh/underlay.h"

/* Listens where the config says. A failure is kept in `mesh->tcp_problem`, and stops nothing
 * else. */
void tcp_fallback_configure(struct mesh *mesh);
/* Adds TCP paths behind the UDP ones, once those have gone unanswered. */
void tcp_fallback_add_paths(const struct mesh *mesh, const struct member *member,
                            struct underlay_paths *paths);
/* Tries UDP now and then for a tunnel that this end dialled over TCP. Returns when to call again.
 */
int64_t tcp_fallback_tick(struct mesh *mesh, struct member *member, int64_t now);
