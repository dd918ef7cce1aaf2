/* What is learned_at about where a peer is. No I/O. */
#pragma once

#include "proto/messages.h"

/* The peer after its hello. What the hello says replaces what was known, except for kinds of link
 * that it has none of: a cable or a tunnel that is down now will likely come back as it was.
 * A mesh key that would give it the address of another of the view's peers is passed over. */
struct msg_peer endpoints_merge(const struct msg_view *view, const struct msg_peer *known,
                                const struct msg_hello *hello, struct arena *arena);
/* A digest of the port, the mesh's fields and the current endpoints, in any order. Part of the
 * beacon protocol. */
uint64_t endpoints_stamp(const struct msg_peer *peer);
