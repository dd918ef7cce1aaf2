#include "lib/os/thunderbolt.h"

size_t thunderbolt_peers(struct thunderbolt_peer out[THUNDERBOLT_PEERS_MAX], struct arena *arena)
{
    (void)out;
    (void)arena;
    return 0;
}
