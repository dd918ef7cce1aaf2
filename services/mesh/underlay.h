/* The paths on which a member is worth dialling, best first. No I/O. */
#pragma once

#include "services/mesh/state.h"

struct underlay_paths {
    struct tunnel_path items[IKE_PATHS_MAX];
    size_t count;
};

/* First its addresses on our own links, in their order; then its endpoint; then where it last was;
 * then its other addresses, which a router may reach. Never an overlay's address, nor our own. */
struct underlay_paths underlay_find(const struct links *links, uint16_t own_port,
                                    const struct member *member);
