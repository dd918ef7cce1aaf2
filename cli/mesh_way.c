#include "cli/mesh_way.h"

#include <string.h>

const char *mesh_way_describe(const struct msg_mesh_peer *peer, struct arena *arena)
{
    if (strcmp(peer->via, peer->name) != 0)
        return arena_format(arena, "through %s%s%s", peer->via, *peer->direct_problem ? ": " : "",
                            peer->direct_problem);
    return arena_format(arena, "directly, at %s%s", peer->endpoint,
                        strcmp(peer->way, "punched") == 0 ? ", by hole punching"
                        : strcmp(peer->way, "tcp") == 0 ? ", over TCP, as UDP does not get through"
                                                        : "");
}
