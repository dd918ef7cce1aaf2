/* This node's links and their kinds. docs/internals/link-kinds.md states the rules. */
#pragma once

#include "lib/config/config.h"
#include "lib/os/links.h"
#include "proto/messages.h"

#define LINKS_MESH_PATTERN "fourwire*" /* the name of our own TUN */

struct links {
    struct msg_link *items; /* best kind first, then by index */
    size_t count;
};

/* Asks the system now; no service need run. */
bool links_list(const struct config *config, struct links *out, struct arena *arena,
                struct error *error);
/* The decision alone, with no I/O. The result shares the devices' names. */
struct links links_classify(const struct config *config, const struct devices *devices,
                            struct arena *arena);
