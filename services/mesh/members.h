/* The paired nodes and foreign routers, each in the place that is its tunnel's number. */
#pragma once

#include "lib/config/meshconfig.h"
#include "lib/node/peers.h"
#include "services/mesh/ike/ike.h"

struct mesh;

/* What the peers and the config say of one. Valid until the next members_update. */
struct member_facts {
    const char *name;
    const struct msg_peer *peer;            /* either this */
    const struct meshconfig_router *router; /* or this */
    bool has_key;
    struct ike_peer identity;
    struct subnet prefix; /* of a paired node that has a key; else of family 0 */
    struct meshconfig_endpoint endpoint;
    uint64_t stamp; /* of all that a dial depends on */
};

struct member {
    unsigned tunnel;
    struct member_facts facts;

    /* What IKE last said; `changed` when it has more to say. */
    bool changed;
    enum ike_state state;
    uint64_t sessions;
    struct tunnel_path path; /* the last that worked; of port 0 if none has */
    struct tunnel_selectors local, remote;

    struct subnet ipv4; /* the address that it last claimed and that was taken; else of family 0 */

    /* For redial.c. */
    unsigned dials; /* since the tunnel last worked */
    int64_t dial_at;
    struct lookup *lookup; /* under way */
    struct address resolved[4];
    size_t resolved_count;
    char problem[ERROR_TEXT_MAX]; /* why there was nowhere to dial */
};

struct members {
    struct member *at[TUNNELS_MAX];   /* NULL where there is none */
    struct member *list[TUNNELS_MAX]; /* paired nodes, then foreign routers */
    size_t count;
    struct arena arena;
};

/* Makes the members those of `peers` and of the mesh's settings. One whose key and identities are
 * unchanged keeps its tunnel. The settings before must still be valid. */
void members_update(struct mesh *mesh, const struct peers *peers);
void members_free(struct members *members);

/* NULL if there is none. A name is taken in any letter case. */
const struct member *members_by_name(const struct members *members, const char *name);
const struct member *members_by_address(const struct members *members,
                                        const struct address *address);
