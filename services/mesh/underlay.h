/* The paths on which a member is worth dialling, best first, and how good a path is. No I/O. */
#pragma once

#include "services/mesh/state.h"

struct underlay_paths {
    struct tunnel_path items[IKE_PATHS_MAX];
    size_t count;
};

/* First where it has just answered a probe; then its addresses on our own links, in their order;
 * then its endpoint; then where it last was; then its other addresses, which a router may reach.
 * Never an overlay's address, nor our own. */
struct underlay_paths underlay_find(const struct links *links, uint16_t own_port,
                                    const struct member *member);

/* Judges this node's end of the path only. */
enum nat_rank underlay_rank(const struct links *links, const struct tunnel_path *path);
/* The rank of a path to a neighbour on this node's best link. */
enum nat_rank underlay_best_rank(const struct links *links);
bool underlay_is_own(const struct links *links, const struct address *address);
/* Where others may reach this node, best link first. Returns how many, `most` at most. */
size_t underlay_own_endpoints(const struct links *links, uint16_t port, struct nat_endpoint *out,
                              size_t most);
