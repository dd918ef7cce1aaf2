/* What the services say at one moment. The part of a service that does not answer is empty. */
#pragma once

#include <jansson.h>

#include "lib/ipc/ipc.h"

struct snapshot {
    struct msg_stack stack;
    struct msg_view view;
    struct msg_routes routes;
    struct msg_jobs jobs;
    struct msg_schedules schedules;
    struct msg_mesh_status mesh;
    struct msg_mesh_routes mesh_routes;
    int64_t counted_ms; /* when transfer's counters were read */
};

struct snapshot snapshot_take(const struct home *home, struct ipc *ipc, struct arena *arena);
json_t *snapshot_json(const struct snapshot *snapshot, const char *name);
