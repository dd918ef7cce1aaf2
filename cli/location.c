#include "cli/location.h"

#include <string.h>

#include "lib/node/peers.h"

bool location_peer(struct invocation *self, const char *typed, const char **label)
{
    struct peers peers;
    if (!peers_load(&self->home, &peers, &self->arena, &self->error))
        return false;
    size_t length = strlen(typed);
    const char *name =
        arena_copy(&self->arena, typed, length - (length && typed[length - 1] == ':'));
    const struct msg_peer *peer = peers_by_name(&peers, name);
    if (!peer) {
        peers_unknown(&peers, name, &self->error);
        return false;
    }
    *label = peer->name;
    return true;
}
