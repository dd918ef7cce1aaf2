/* Turns the HOST:PORT that a user gave for a peer into endpoints, off the loop. */
#pragma once

#include "services/discovery/discovery.h"

#define RESOLVE_ADDRESSES_MAX 4

struct resolved {
    struct address addresses[RESOLVE_ADDRESSES_MAX];
    size_t count;
    struct error error; /* if there are none */
};

/* Calls `done` once, on the loop, and not from within this call. `key` is only passed on. */
void resolve_start(struct discovery *discovery, const char *at, const char *key,
                   void (*done)(void *context, const char *at, const char *key,
                                const struct resolved *found),
                   void *context);
/* Gives the peer a new list of endpoints, which ends in those. */
void resolve_add_endpoints(struct msg_peer *peer, const struct resolved *found,
                           struct arena *arena);
