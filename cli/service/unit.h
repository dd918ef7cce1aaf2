/* What systemd or launchd must be given to run a node, or the mesh's privileged part. No I/O. */
#pragma once

#include "lib/base/arena.h"
#include "lib/base/error.h"

#define UNIT_MESH_HELPER "/Library/PrivilegedHelperTools/fourwire-mesh-helper"
#define UNIT_VARIABLES 5

enum unit_kind {
    UNIT_USER,   /* a systemd user unit, or a launchd agent */
    UNIT_SYSTEM, /* a systemd system unit, or a launchd daemon */
    UNIT_MESH,
};

struct unit_request {
    bool launchd;
    enum unit_kind kind;
    const char *program; /* fourwire */
    const char *user;
    unsigned uid;
    const char *user_folder; /* the manager's folder of the user's own units */
    const char *root;        /* the value of --home, or "" */
    /* Those that say where a node's files are. The manager's may differ, so all are set. */
    const char *values[UNIT_VARIABLES];
};
extern const char *const unit_variables[UNIT_VARIABLES];

struct unit {
    const char *name;        /* for systemctl; for launchctl DOMAIN/LABEL */
    const char *scope;       /* --user or --system; for launchctl the domain */
    const char *path, *text; /* of its file */
    bool needs_root;
};

/* Fails for a path that the manager's file cannot hold. */
bool unit_make(const struct unit_request *request, struct unit *out, struct arena *arena,
               struct error *error);
