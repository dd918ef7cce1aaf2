/* A config that the mesh has accepted, with the keys that it names. */
#pragma once

#include "lib/config/config.h"
#include "lib/node/peers.h"
#include "proto/overlay.h"

struct settings {
    struct config *config;
    uint8_t router_keys[LIMIT_ROUTERS][OVERLAY_KEY_SIZE];
};

/* Fails with FAULT_USAGE and the line. Free the result with settings_free. */
struct settings *settings_load(const struct home *home, struct config *config, struct error *error);
void settings_free(struct settings *settings);

/* Fails, with FAULT_USAGE and the line, for a policy that names an unknown node, or this one as its
 * exit. `before` may be NULL; a name that it has is let through, since that peer may just have been
 * removed. */
bool settings_check_policies(const struct home *home, const struct config *config,
                             const struct config *before, const struct peers *peers,
                             struct error *error);
