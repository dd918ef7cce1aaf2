/* How the mesh reaches a peer, in the words that `route` and `doctor` share. */
#pragma once

#include "lib/base/arena.h"
#include "proto/messages.h"

/* For a peer that is up. It follows "the mesh reaches it". */
const char *mesh_way_describe(const struct msg_mesh_peer *peer, struct arena *arena);
